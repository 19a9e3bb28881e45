"""Episodes and their steps as frames, listings, curves and groups."""
