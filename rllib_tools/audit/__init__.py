"""Measures inside training, and holds the learner against what the env and the runners did."""
