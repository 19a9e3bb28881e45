"""Fair, seeded evaluation and the writers that store it."""
