"""A language model's examples."""
