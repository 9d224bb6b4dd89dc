"""Turns a job's handles and URIs into local files."""
