"""Sources that are HTTP APIs, described by Swagger 2.0 or OpenAPI 3.

`listing` turns a document into tools, each with a `route`. `request` and `reply` make a call from the route alone.
"""
