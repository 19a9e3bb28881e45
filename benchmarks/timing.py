"""Runs alternatives in turn, so that a noisy machine hits all alike."""

import gc
import time

import numpy as np


def interleave(works, rounds, clock=time.process_time):
    """Returns each work's seconds by round. A work that returns a count is timed per that count."""
    times = {name: [] for name in works}
    for number in range(rounds + 1):
        for name in list(works)[:: 1 if number % 2 else -1]:
            gc.collect()
            start = clock()
            count = works[name]()
            seconds = clock() - start
            if number:  # the first round warms up
                times[name].append(seconds / (count if type(count) is int else 1))
    return {name: np.array(own) for name, own in times.items()}


def duration(seconds):
    median = np.median(seconds)
    unit, scale = ("s", 1) if median >= 1 else ("ms", 1e3) if median >= 1e-3 else ("µs", 1e6)
    return f"{median * scale:.3g} {unit}"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report(work, beside, ours, theirs, *, at_most=None, faster=None):
    """One table row: both medians, and the median ratio with its quartiles."""
    ratios = ours / theirs if faster is None else theirs / ours
    low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    figure = f"{median:.2f}x{'' if faster is None else ' faster'} ({low:.2f} to {high:.2f})"
    target = ""
    if at_most or faster:
        met = median <= at_most if at_most else median >= faster
        target = f"{at_most or faster}x: {'met' if met else '**missed**'}"
    row(work, duration(ours), beside, duration(theirs), figure, target)
