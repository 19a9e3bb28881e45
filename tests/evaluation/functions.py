"""Pickles some functions by value into tests/data/other_versions. It needs only cloudpickle.

Run it with each Python: python tests/evaluation/functions.py
"""

import sys
from pathlib import Path

import cloudpickle


def make():
    names = {0: "main"}

    class Maze:
        def __init__(self, config):
            super().__init__()
            self.size = config["size"]

    def pick(agent, episode):
        for name in names.values():
            if len(name) > agent:
                return name.upper()
        return None

    return [
        (lambda agent, episode: "p", (0, None), "p"),
        (lambda agent, episode: names.get(agent, "rest"), (1, None), "rest"),
        (lambda agent, episode: f"p{agent}" if agent < 2 else "q", (1, None), "p1"),
        (pick, (0, None), "MAIN"),
        (lambda config: Maze(config).size, ({"size": 3},), 3),
    ]


if __name__ == "__main__":
    name = "functions_{}.{}.pkl".format(*sys.version_info)
    folder = Path(__file__).parent.parent / "data/other_versions"
    (folder / name).write_bytes(cloudpickle.dumps(make()))
