"""Runs alternatives side by side, so that a noisy machine hits all alike."""

import gc
import multiprocessing
import os
import sys
import time

import numpy as np


def interleave(works, rounds, clock=time.process_time, *, warm_up=True):
    """Runs works in turn, and returns each one's seconds by round.

    A work that returns a count is timed per that count. A first round warms up.
    """
    times = {name: [] for name in works}
    for number in range(rounds + warm_up):
        for name in list(works)[:: 1 if number % 2 else -1]:
            gc.collect()
            times[name].append(_timed(works[name], clock))
    return {name: np.array(own[warm_up:]) for name, own in times.items()}


def share_a_core(makers, rounds, repeats=1):
    """Like `interleave`, but the works run at once, each in its own process, on one core.

    The kernel then switches between them every few milliseconds, which is quicker than a shared
    machine changes its speed.

    Args:
        makers: Each is called in its process, and returns the work, or the work and its CPU clock.
        repeats: How many sets of processes to pool. Each process has a bias of its own.
    """
    sets = [_race(makers, rounds) for _ in range(repeats)]
    return {name: np.concatenate([each[name] for each in sets]) for name in makers}


def pin():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def _race(makers, rounds):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(len(makers))
    seconds = {name: context.Array("d", rounds + 1) for name in makers}

    def run(name):
        try:
            made = makers[name]()
            work, clock = made if isinstance(made, tuple) else (made, time.process_time)
            pin()
            for number in range(rounds + 1):
                start.wait()
                seconds[name][number] = _timed(work, clock)
            start.wait()
        except BaseException:
            start.abort()
            raise
        finally:
            if "ray" in sys.modules:  # a forked process runs no exit handlers
                sys.modules["ray"].shutdown()

    processes = [context.Process(target=run, args=(name,)) for name in makers]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise RuntimeError("A work failed. Its traceback is above.")
    return {name: np.array(own[1:]) for name, own in seconds.items()}


def _timed(work, clock):
    start = clock()
    count = work()
    return (clock() - start) / (count if type(count) is int else 1)


def duration(seconds):
    median = np.median(seconds)
    unit, scale = ("s", 1) if median >= 1 else ("ms", 1e3) if median >= 1e-3 else ("µs", 1e6)
    return f"{median * scale:.3g} {unit}"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report(work, beside, ours, theirs, *, at_most=None, faster=None):
    """One table row: both medians, and the median ratio with its quartiles."""
    ratios = ours / theirs
    if faster is None:
        met = at_most is not None and np.median(ratios) <= at_most
        figure = _with_quartiles(ratios, ".3f", "")
    else:
        met = np.median(1 / ratios) >= faster
        if np.median(ratios) <= 1:
            figure = _with_quartiles(1 / ratios, ".3g", " faster")
        else:
            figure = _with_quartiles(ratios, ".2g", " slower")
    target = ""
    if at_most or faster:
        target = f"{at_most or faster}x: {'met' if met else '**missed**'}"
    row(work, duration(ours), beside, duration(theirs), figure, target)


def _with_quartiles(ratios, spec, word):
    low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    return f"{median:{spec}}x{word} ({low:{spec}} to {high:{spec}})"
