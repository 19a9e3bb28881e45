"""Writing and reading episodes and traces."""

import itertools
import os
import tempfile
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
from ray.rllib.offline import JsonReader, JsonWriter
from ray.rllib.policy.sample_batch import SampleBatch
from tensorboardX import SummaryWriter

from benchmarks import workloads
from benchmarks.timing import duration, interleave, report, row
from rllib_tools import Episode, JsonlWriter, read_episodes
from rllib_tools.episodes.naming import Selection
from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard.trace import Trace

COPIES = 5


def writers(episode):
    """Each writes the episode `COPIES` times into a folder."""
    # As `get_sample_batch()` gives it: without the last observation and info.
    flags = np.zeros(episode.length, bool)
    columns = {
        "obs": episode.observations[:-1],
        "actions": episode.actions,
        "rewards": episode.rewards,
    }
    batch = SampleBatch(columns, infos=episode.infos[:-1], terminateds=flags, truncateds=flags)
    infos = {
        key: np.array([info.get(key, np.zeros_like(last)) for info in episode.infos])
        for key, last in episode.infos[-1].items()
    }
    steps = {name: getattr(episode, name) for name in ("observations", "actions", "rewards")}
    buffer = minari.data_collector.EpisodeBuffer(
        **steps, terminations=flags, truncations=flags, infos=infos
    )

    def with_writer(writer, data):
        for _ in range(COPIES):
            writer.write(data)

    def with_minari(folder):
        spaces = [
            gym.spaces.Box(0, 1, column.shape[1:], column.dtype)
            for column in (episode.observations, episode.actions)
        ]
        storage = minari.dataset.minari_storage.MinariStorage.new(
            folder, *spaces, data_format="hdf5"
        )
        storage.update_episodes([buffer] * COPIES)

    def raw(folder):
        with Path(folder, "raw").open("wb") as file:
            for column in [*steps.values(), *infos.values()] * COPIES:
                file.write(column.data)

    return {
        "ours": lambda folder: with_writer(JsonlWriter(folder), episode),
        "zstd": lambda folder: with_writer(JsonlWriter(folder, compression="zstd"), episode),
        "JsonWriter": lambda folder: with_writer(JsonWriter(folder), batch),
        "Minari": with_minari,
        "raw": raw,
    }


def measure(name, episode, faster, rounds, scratch):
    steps, folders = episode.length * COPIES, {}

    def timed(kind, write):
        def work():
            folders[kind] = tempfile.mkdtemp(dir=scratch)
            write(folders[kind])
            return steps

        return work

    times = interleave(
        {kind: timed(kind, write) for kind, write in writers(episode).items()}, rounds
    )
    report(
        f"Writing a step, {name}", "`JsonWriter`", times["ours"], times["JsonWriter"], faster=faster
    )
    reads = {
        "ours": lambda: sum(each.length for each in read_episodes(folders["ours"])),
        "theirs": lambda: sum(map(len, JsonReader(folders["JsonWriter"]).read_all_files())),
    }
    read = interleave(reads, 15)
    report(
        f"Reading a step, {name}",
        "`JsonReader`",
        read["ours"],
        read["theirs"],
        faster=int(faster > 1),
    )
    sizes = {
        kind: sum(map(os.path.getsize, Path(folder).iterdir())) / steps
        for kind, folder in folders.items()
    }
    return [name, *(f"{duration(times[kind])}, {sizes[kind]:,.0f} B" for kind in times)]


def traces(scratch):
    values = np.random.default_rng(0).random((1000, 20)).tolist()
    episode = Episode(infos=[{f"key{k}": value for k, value in enumerate(step)} for step in values])

    def theirs():
        with SummaryWriter(tempfile.mkdtemp(dir=scratch)) as writer:
            for (step, info), key in itertools.product(enumerate(episode.infos), episode.infos[0]):
                writer.add_scalar(key, info[key], step)

    def ours():
        Trace.of(episode, Selection()).write(Folder.at(tempfile.mkdtemp(dir=scratch)), "run", "")

    times = interleave({"ours": ours, "theirs": theirs}, 7)
    report(
        "A trace of 20 series and 1,000 steps",
        "`add_scalar`",
        times["ours"],
        times["theirs"],
        faster=25,
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [
            measure("small", workloads.small(), 2.5, 60, scratch),
            measure("wide", workloads.wide(), 2.5, 20, scratch),
            measure("pixels", workloads.pixels(), 2.5, 9, scratch),
            measure("mixed infos", workloads.mixed(), 1, 30, scratch),
            measure("small, 20-step episodes", workloads.small(20), 0, 60, scratch),
        ]
        traces(scratch)
    print()
    row("A step", "Ours", "Ours with zstd", "`JsonWriter`", "Minari", "Raw bytes")
    for cells in sizes:
        row(*cells)
