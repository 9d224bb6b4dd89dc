"""`speedup`: single-path search for a faster architecture inside the tuned model."""
