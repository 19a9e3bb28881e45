"""What each release stored still opens, and nothing that it offered has gone."""

import json
import pickle
import pkgutil
import shutil
from pathlib import Path

import pytest
import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools import read_episodes
from tests.helpers import ROOT, curves, traces
from tests.release import setup, surface

RELEASES = sorted((ROOT / "tests/data").glob("release_*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@each_release
def test_nothing_public_has_gone(build, release):
    algorithm = build(setup.configure())
    for _ in range(4):
        result = algorithm.train()
    now = {*surface.python_names(), *surface.flags(), *surface.run_keys(result, algorithm.logdir)}
    released = set((release / "surface.txt").read_text().splitlines())
    assert len(released) > 400
    assert released - now == set()


@pytest.mark.parametrize(
    "name",
    [
        "callbacks.hooked_learner:HookedLearner",
        "callbacks.options:ConfiguredMeta",
        "callbacks.options:configure",
    ],
)
def test_what_checkpoints_pickle_stays_where_it_is(name):
    assert pkgutil.resolve_name(f"rllib_tools.{name}").__module__ in f"rllib_tools.{name}"


def test_a_learners_unsent_message_in_a_checkpoint_of_0_1_is_passed_over(build):
    # As pickle writes an instance of each: by its class's path, with its attributes.
    unsent = [
        pickle.loads(b"c%b\n)\x81}Vchannel\nVWatch()#0\nsb." % path)
        for path in (
            b"rllib_tools.capture.parcels\nParcel",
            b"rllib_tools.callbacks.outlet\nOutlet",
        )
    ]
    logger = MetricsLogger()
    logger.log_value(("__all_modules__", "rllib_tools_parcels"), unsent, reduce="item_series")
    algorithm = build(setup.configure())
    algorithm.learner_group.set_state({"learner": {"metrics_logger": logger.get_state()}})
    assert "rllib_tools" not in str(algorithm.train()["learners"])


@each_release
@pytest.mark.usefixtures("ray_instance")
def test_a_checkpoint_goes_on_with_its_stop_rules_and_its_best(release, said):
    stored = release / f"ray_{ray.__version__}" / "best"
    if not stored.exists():
        pytest.skip("RLlib's checkpoints do not load across its versions")
    pointer = json.loads((stored / "best.json").read_text())
    algorithm = Algorithm.from_checkpoint(str(stored / pointer["checkpoint"]))
    best = Path(shutil.copytree(stored, Path(algorithm.logdir, "best")))
    assert algorithm.iteration == pointer["iteration"] == 3

    results, values = [], []
    for _ in range(3):
        results.append(algorithm.train())
        values.append(json.loads((best / "best.json").read_text())["value"])
    algorithm.stop()
    # Had their counts been lost, none of the three would be due yet.
    reasons = [result.get("stop_reason", "") for result in results]
    assert ["has not improved" in reason for reason in reasons] == [True, True, True]
    assert ["has reached 2" in reason for reason in reasons] == [False, True, True]
    assert ["12 episodes" in reason for reason in reasons] == [False, False, True]
    assert values == [7, 7, 9]
    assert sorted(path.name for path in best.iterdir()) == ["best.json", "iter_000006"]

    assert results[0]["hooks"] == {"steps": 10, "updates": 2}
    assert "rllib_tools" not in str({**results[0], "config": None})
    episodes = list(read_episodes(algorithm.logdir, iteration=4))
    assert [(e.seed, e.observations, len(e.actions)) for e in episodes] == [
        (7, None, 5),
        (8, None, 5),
    ]
    assert len(traces(algorithm.logdir, "long/train")) == 3
    per_env = curves(Path(algorithm.logdir, "per_env/runner_0_env_0"))
    assert per_env["per_env/return"][0] == (35, 5)
    assert not said("failed") + said("another run's")
