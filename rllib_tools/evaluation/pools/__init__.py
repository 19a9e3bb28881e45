"""The pools of runners that play an evaluation, and what happens on a runner."""
