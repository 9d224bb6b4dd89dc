"""The database and the artifact store, shared by the API and the workers."""
