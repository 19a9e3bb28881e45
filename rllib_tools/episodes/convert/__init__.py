"""Episodes as RLlib's own types. These modules load Ray."""
