"""Leased work: claiming it, supervising its trainer, and publishing what that makes."""
