"""What an evaluation plays: weights, connectors and generators, and the policy's outputs."""
