"""What the checks share: a run's settings, its results, and a sample of its episodes."""
