"""A checkpoint's tokenizer as graph operations, so that a SavedModel holds what training used."""
