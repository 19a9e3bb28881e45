"""The checks, one in each file, which gives it its name.

A file has a function `check(evidence)` that yields findings, and a `RANK`. Among findings of one
level, a lower rank comes first: a cause goes before its symptoms. A check that lacks what it needs
raises `Unknown`, as the evidence does for it. One that does not apply to the run yields nothing.
"""
