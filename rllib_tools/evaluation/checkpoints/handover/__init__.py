"""Lets a checkpoint play on from the steps of a recorded episode, to find where that was lost."""
