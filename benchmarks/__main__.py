"""Prints the tables of docs/reference/performance.md. Name some parts to run only those."""

import importlib
import logging
import os
import platform
import subprocess
import sys
import warnings

PARTS = (
    "sampling",
    "training",
    "watching",
    "evaluation",
    "checkpoints",
    "handover",
    "acting",
    "storage",
    "incidents",
    "commands",
    "questions",
    "metrics",
    "viewer",
    "error_rates",
    "growth",
    "checking",
    "zoo",
    "causes",
    "envs",
)

os.environ["OMP_NUM_THREADS"] = "1"  # idle torch threads would count as CPU time
warnings.showwarning = lambda *_, **__: None
logging.disable(logging.WARNING)
parts = sys.argv[1:] or PARTS
if unknown := set(parts) - set(PARTS):
    sys.exit(f"No part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
if len(parts) == 1:
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"\n{parts[0]} ({machine})", flush=True)
    importlib.import_module(f"benchmarks.{parts[0]}").main()
else:
    # A process that has started Ray cannot be forked, so each part gets its own.
    for part in parts:
        subprocess.run([sys.executable, "-m", "benchmarks", part], check=True)
