"""The schema, and connections to SQLite and PostgreSQL."""
