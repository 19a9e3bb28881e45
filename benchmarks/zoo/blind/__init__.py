"""Faulty and sound training runs, written without knowledge of what the checks look for."""
