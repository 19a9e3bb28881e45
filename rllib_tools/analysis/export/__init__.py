"""Recorded steps in the formats of other tools."""
