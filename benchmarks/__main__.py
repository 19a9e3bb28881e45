"""Prints the tables of docs/performance.md. Name some parts to run only those."""

import importlib
import logging
import os
import platform
import sys
import warnings

PARTS = ("sampling", "evaluation", "storage", "commands", "growth")

os.environ["OMP_NUM_THREADS"] = "1"  # idle torch threads would count as CPU time
warnings.showwarning = lambda *_, **__: None
logging.disable(logging.WARNING)
if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"No part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for part in sys.argv[1:] or PARTS:
    print(f"\n{part}", flush=True)
    importlib.import_module(f"benchmarks.{part}").main()
