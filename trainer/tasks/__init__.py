"""A package for each kind of task, and what they share."""
