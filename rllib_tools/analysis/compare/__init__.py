"""Two evaluations, or two groups of runs, side by side."""
