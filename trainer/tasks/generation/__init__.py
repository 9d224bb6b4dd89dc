"""The task `text_to_text`."""
