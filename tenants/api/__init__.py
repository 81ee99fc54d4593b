"""The configuration over REST. A view parses, calls one of `tenants.services`, and formats.

Serializers format replies and describe the schema. They validate nothing, since the services do.
"""
