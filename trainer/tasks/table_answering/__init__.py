"""Question answering on tables, as TAPAS does it."""
