"""Django's PostgreSQL backend, made to share connections, never to hang, and to keep the promises of SQLite."""
