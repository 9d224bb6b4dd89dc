"""The artifact store, and the rows that say which of its files are still needed."""
