"""Texts with their entities."""
