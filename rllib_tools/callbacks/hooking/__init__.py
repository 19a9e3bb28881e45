"""The parts of `Hooks`. That on the learner is `hooked_learner.py`, which pickles name."""
