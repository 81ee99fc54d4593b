"""The addresses of the REST API, and its schema. Each app owns its views."""
