"""Token classification: named entities."""
