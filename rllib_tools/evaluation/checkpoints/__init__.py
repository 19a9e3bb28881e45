"""Finds, loads and plays a saved checkpoint."""
