"""A classifier's examples."""
