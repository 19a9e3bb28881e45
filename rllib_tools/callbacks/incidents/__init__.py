"""The parts of `RecordIncidents`."""
