"""Picks episodes: by trial, iteration, seed, player or a condition."""
