"""Trainer processes: starting, watching and ending them."""
