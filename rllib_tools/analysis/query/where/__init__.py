"""The conditions of `--where`. Their text is parsed, and never run."""
