"""Says what is wrong with a run. `checking.check_path` is the way in."""
