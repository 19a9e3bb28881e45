"""Forks a process that stores ever better checkpoints, and kills it at a random moment.

After each kill it checks that best.json names a whole checkpoint, and prints the number of spare
folders. At the end it stores one more.
"""

import functools
import itertools
import json
import operator
import os
import random
import signal
import sys
import time
from pathlib import Path

from rllib_tools.output.best import Best, BestFolder, Lineage
from rllib_tools.output.folder import Folder
from rllib_tools.support.log import WarnOnce

NUM_FILES = 20


def store(root, value, progress=lambda: None):
    for number in range(NUM_FILES):
        (root / "files" / str(number)).write_text(str(value))
    folder = BestFolder(Folder.at(root / "best"), operator.sub, WarnOnce())
    new = Best("score", "max", value, value, None, "run-1")
    folder.offer(new, Folder.at(root / "files"), Lineage(["run-1"], []), progress)


def report_and_hang(pipe):
    os.write(pipe, b"x")
    signal.pause()


def main(root, kills):
    (root / "files").mkdir()
    generator = random.Random(0)
    for attempt in range(kills):
        wait, started = os.pipe()
        if (child := os.fork()) == 0:
            for value in itertools.count(1000 * attempt):
                store(root, value)
                if attempt == 0:  # on a busy machine, no random kill may come within a save
                    store(root, value + 1, functools.partial(report_and_hang, started))
                os.write(started, b"x")
        os.close(started)
        assert os.read(wait, 1)
        time.sleep(generator.random() / 50)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(wait)
        pointer = json.loads((root / "best/best.json").read_text())
        stored = [path.read_text() for path in Path(pointer["path"]).iterdir()]
        assert stored == [str(pointer["iteration"])] * NUM_FILES
        print(len(list(root.glob("best/iter_*"))) - 1, flush=True)
    store(root, 10**6)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
