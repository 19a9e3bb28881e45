"""Stores what the version that Python imports has released, under tests/data.

Run it once for each Ray version that the tests use: python -m tests.release.pin
"""

import shutil
from pathlib import Path

import ray

import rllib_tools
from tests.release import setup, surface

if __name__ == "__main__":
    target = Path(__file__).parent.parent / "data" / f"release_{rllib_tools.__version__}"
    algorithm = setup.configure().build_algo()
    for _ in range(4):
        result = algorithm.train()
    shutil.copytree(Path(algorithm.logdir, "best"), target / f"ray_{ray.__version__}" / "best")
    lines = [*surface.python_names(), *surface.flags(), *surface.run_keys(result, algorithm.logdir)]
    (target / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(set(lines))))
