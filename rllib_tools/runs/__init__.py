"""Training runs as they are stored. `finding.open_runs` is the one way to get them."""
