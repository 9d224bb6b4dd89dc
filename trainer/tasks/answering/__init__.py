"""Question answering on passages and conversations."""
