"""Forks a process that writes evaluations, and kills it at a random moment, again and again.

Prints the iteration of each evaluation that was finished. Forking spares each an import of Ray.
"""

import itertools
import os
import random
import signal
import sys
import time

import numpy as np

from rllib_tools.output.episode_files import publish_episodes
from rllib_tools.output.folder import Folder
from tests.episodes.samples import line, sample


def write_for_ever(folder, start, started):
    observations = np.random.default_rng(0).random((4, 10_000))
    for iteration in itertools.count(start):
        lines = (
            line(sample(i, count=4, iteration=iteration, observations=observations))
            for i in range(4)
        )
        publish_episodes(Folder.at(folder), iteration, lines, None)
        os.write(1, b"%d\n" % iteration)
        os.write(started, b"x")


def main(folder, kills):
    generator = random.Random(0)
    for attempt in range(kills):
        wait, started = os.pipe()
        if (child := os.fork()) == 0:
            write_for_ever(folder, 1000 * attempt, started)
        os.close(started)
        os.read(wait, 1)
        time.sleep(generator.random() / 100)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(wait)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
