"""Trains each fault and its twin on two seeds, and records their scores in harm.json.

Usage: python -m benchmarks.zoo.blind.harm [names]
"""

import json
import sys
import time
from pathlib import Path

from benchmarks.zoo.blind.driver import train
from benchmarks.zoo.blind.faults import FAULTS

RECORD = Path(__file__).with_name("harm.json")
SEEDS = (1, 2)


def run(fault, config_fn, seed, after_restore=None):
    """The score of one run, and the CPU seconds that it took."""
    start, results = time.process_time(), []
    steps = train(config_fn, fault.iterations, seed, fault.restore_at, after_restore)
    for algorithm, result in steps:
        results.append(result)
        if len(results) == fault.iterations:
            score = fault.score(algorithm, results)
    return round(score, 2), round(time.process_time() - start, 1)


def hurts(faulty, twin):
    """Whether the gap exceeds both the twin's spread and 15% of the worse twin's score."""
    gap = min(twin) - max(faulty)
    return gap > max(max(twin) - min(twin), 0.15 * abs(min(twin)))


def measure(fault):
    """The entry of one fault in the record."""
    faulty = [run(fault, fault.faulty, seed) for seed in SEEDS]
    twin = [run(fault, fault.twin, seed, fault.twin_after_restore) for seed in SEEDS]
    scores = {"faulty": [score for score, _ in faulty], "twin": [score for score, _ in twin]}
    return scores | {"hurts": hurts(**scores), "cpu_s": max(cpu for _, cpu in faulty + twin)}


def main(names):
    """Measures the named faults, or all, and keeps the entries of the others."""
    faults = {fault.name: fault for fault in FAULTS}
    if unknown := set(names) - set(faults):
        sys.exit(f"no such fault: {', '.join(sorted(unknown))}")
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for name in names or faults:
        record[name] = measure(faults[name])
        print(name, record[name], flush=True)
        kept = {name: record[name] for name in faults if name in record}
        RECORD.write_text(json.dumps(kept, indent=2) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
