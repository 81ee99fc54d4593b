"""Every change to the configuration, for the console, the API and the commands alike.

Each function takes the Caller first and runs in its tenant's scope. It raises PermissionDenied, or a ValidationError
whose messages start with their field ("timeout_ms: ..."; see `fields.by_field`), and it logs what it changed.
`values` are JSON data: a field that is left out keeps its value, and None restores its default.
"""
