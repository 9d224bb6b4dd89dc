"""A sweep's decisions. Each is a function of its seed and its results, and reads no database."""
