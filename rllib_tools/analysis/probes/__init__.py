"""Experiments on an env, with no training. They give measurements to the checks."""
