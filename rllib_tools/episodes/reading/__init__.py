"""Finds episode files, and the records in them."""
