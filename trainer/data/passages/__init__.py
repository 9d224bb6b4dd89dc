"""Questions on passages, with their answers."""
