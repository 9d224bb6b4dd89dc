"""Questions on tables, with their answers."""
