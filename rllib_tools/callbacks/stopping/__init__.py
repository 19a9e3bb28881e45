"""What the stop rules share."""
