import json
from pathlib import Path

import numpy as np
import pytest
from ray.rllib.offline import JsonReader, JsonWriter, OutputWriter
from ray.rllib.policy.sample_batch import SampleBatch, concat_samples

from rllib_tools import JsonlWriter, RecordEvaluation, read_episodes
from rllib_tools.episodes.convert import to_batch
from tests.envs import Endless, Turns
from tests.episodes.samples import sample
from tests.helpers import assert_all_recorded, assert_same, by_agent, evaluated, ppo


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_an_episode_can_be_read_as_soon_as_it_is_written(tmp_path, compression):
    writer = JsonlWriter(tmp_path, compression=compression)
    assert isinstance(writer, OutputWriter)
    for index in range(2):
        writer.write(sample(index, count=1))
        assert_same([e.infos for e in read_episodes(writer.path)], [sample().infos] * (index + 1))


def test_it_never_overwrites(tmp_path):
    (tmp_path / "iter_000001.jsonl").write_text("precious")
    with JsonlWriter(tmp_path) as one, JsonlWriter(tmp_path) as other:
        one.write(sample(0, count=1))
        other.write(sample(1, count=1))
    assert (tmp_path / "iter_000001.jsonl").read_text() == "precious"
    assert [next(read_episodes(w.path)).index for w in (one, other)] == [0, 1]


def test_a_batch_of_several_episodes(tmp_path):
    originals = [
        sample(0),
        sample(1, terminated=False),
        sample(2, terminated=False, truncated=True),
    ]
    with JsonlWriter(tmp_path) as writer:
        writer.write(concat_samples([to_batch(episode) for episode in originals]))
    for got, original in zip(read_episodes(tmp_path), originals, strict=True):
        assert_same(
            [got.observations, got.actions, got.rewards],
            [original.observations, original.actions, original.rewards],
        )
        assert_same(got.infos, [None, *original.infos[1:]])
        assert got.ending == original.ending.replace("cut", "truncated")


def test_what_rllibs_own_batch_lacks_is_not_made_up(build, log, tmp_path, said):
    (episode,) = build(ppo(log=log)).env_runner.sample(num_episodes=1)
    JsonlWriter(tmp_path / "out").write(episode.get_sample_batch())
    (got,), (logged,) = read_episodes(tmp_path / "out"), log.episodes()
    assert_same(got.observations, [*logged.observations[:-1], None])
    assert [info and info["x"] for info in got.infos] == [*range(logged.length), None]
    assert said("no `new_obs`")
    assert said("'action_logp'")


def test_bad_input_is_refused_with_the_fix(tmp_path):
    with pytest.raises(TypeError, match="Episode or a single-agent SampleBatch"):
        JsonlWriter(tmp_path).write([1])
    with pytest.raises(ValueError, match="complete_episodes"):
        JsonlWriter(tmp_path).write(SampleBatch(t=[3, 4], rewards=[1.0, 1.0]))
    assert not list(tmp_path.iterdir())


class Keeping(OutputWriter):
    made = None

    def __init__(self, folder):
        self.folder, self.batches, self.closed = folder, [], 0
        self.made.append(self)

    def write(self, sample_batch):
        self.batches.append(sample_batch)

    def close(self):
        self.closed += 1


@pytest.fixture
def writers(monkeypatch):
    monkeypatch.setattr(Keeping, "made", [])
    return Keeping.made


@pytest.mark.sample
def test_another_writer_gets_one_aligned_batch_an_episode(build, log, writers):
    algorithm = build(evaluated(ppo(log=log, envs=2), RecordEvaluation(writer=Keeping)))
    algorithm.train()
    logged = sorted(log.take("eval"), key=lambda episode: episode.seed)
    algorithm.train()
    assert [(w.closed, len(w.batches)) for w in writers] == [(1, 5), (1, 5)]
    assert writers[0].folder == f"{algorithm.logdir}/episodes/iter_000001"
    for batch, episode in zip(writers[0].batches, logged, strict=True):
        assert_same(batch["obs"], np.array(episode.observations[:-1]))
        assert_same(batch["new_obs"], np.array(episode.observations[1:]))
        assert_same(batch["actions"], episode.actions)
        assert_same(batch["rewards"], episode.rewards)
        assert list(batch["infos"]) == episode.infos[1:]
        before = [False] * (episode.length - 1)
        assert batch["terminateds"].tolist() == [*before, episode.terminated]
        assert batch["truncateds"].tolist() == [*before, episode.truncated]
    assert len({batch["eps_id"][0] for batch in writers[0].batches}) == 5


def test_rllibs_reader_takes_an_episode_that_was_cut(build):
    function = RecordEvaluation(writer=JsonWriter, max_steps=5)
    algorithm = build(evaluated(ppo(Endless), function, episodes=1))
    algorithm.evaluate()
    (path,) = Path(algorithm.logdir).rglob("output-*.json")
    batch = next(JsonReader(str(path)).read_all_files())
    assert batch.is_single_trajectory()
    assert batch.is_terminated_or_truncated()
    assert batch["truncateds"].tolist() == [False] * 4 + [True]


def test_a_multi_agent_episode_gives_a_batch_by_module(build, log, writers):
    config = by_agent(ppo(Turns, log, lengths=[5]))
    build(evaluated(config, RecordEvaluation(writer=Keeping), episodes=1)).evaluate()
    (logged,), (batch,) = log.episodes(), writers[0].batches
    white = batch["first"]
    assert_same(white["obs"], np.array([logged.observations[t]["white"] for t in (0, 2, 4)]))
    assert white["actions"].tolist() == [logged.actions[t]["white"] for t in (0, 2, 4)]
    assert white["rewards"].tolist() == (white["actions"] + [0.75, 0.75, 1]).tolist()
    assert white["rewards"].sum() + batch["rest"]["rewards"].sum() == logged.total


def test_rllibs_json_writer_and_reader(build, log):
    algorithm = build(evaluated(ppo(log=log), RecordEvaluation(writer=JsonWriter), episodes=2))
    algorithm.evaluate()
    algorithm.evaluate()
    paths = sorted(Path(algorithm.logdir).rglob("output-*.json"))
    assert [len(path.read_text().splitlines()) for path in paths] == [2, 2]
    first = log.episodes()[0]
    assert json.loads(paths[0].read_text().splitlines()[0])["infos"][-1]["score"] == 7
    batch = next(JsonReader(str(paths[0])).read_all_files())
    assert_same(batch["new_obs"][-1], first.observations[-1])


def test_our_writer_given_as_another_keeps_the_whole_record(build, log):
    algorithm = build(evaluated(ppo(log=log), RecordEvaluation(writer=JsonlWriter)))
    algorithm.evaluate()
    assert_all_recorded(list(read_episodes(algorithm.logdir)), log.episodes())
