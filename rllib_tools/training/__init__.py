"""Training from a YAML file, on Ray Tune."""
