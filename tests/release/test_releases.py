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

from rllib_tools import check, episodes_frame, evaluate_checkpoint, read_episodes
from rllib_tools.output.answer_files import Answer, read_answer
from rllib_tools.output.folder import Folder
from rllib_tools.runs.finding import open_runs
from tests.analysis.stories import labelled, write
from tests.helpers import ROOT, curves, skip_if_numpy_is_too_old, traces
from tests.release import setup, surface

RELEASES = sorted((ROOT / "tests/data").glob("release_*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
# 0.1.0 had no incidents, envs/, params/ or `evaluate`.
since_0_2 = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)


@each_release
def test_nothing_public_has_gone(build, release, tmp_path):
    algorithm = build(setup.configure())
    for _ in range(4):
        result = algorithm.train()
    now = {*surface.python_names(), *surface.flags(), *surface.run_keys(result, algorithm.logdir)}
    if release in RELEASES[1:]:
        now.update(surface.stored_keys(release))
        # The stored scores are copies of one episode, between which no change can show.
        write(tmp_path / "scores.jsonl", [*labelled("old", 0), *labelled("new", 1, force=3)])
        now.update(surface.json_keys(tmp_path, ["compare --trial old --trial new"]))
    released = set((release / "surface.txt").read_text().splitlines())
    assert len(released) > 300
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


@pytest.mark.sample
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


@since_0_2
def test_an_incident_opens_and_replays_in_the_stored_env(release, cli):
    (incident,) = read_episodes(release / "run", incidents=True)
    assert (incident.incident, incident.length) == ("exception", 2)
    assert [info["x"] for info in incident.infos] == [0, 1, 2]
    shown = cli("show", release / "run", "--incidents").out
    assert "ZeroDivisionError: the gear broke, 670876" in shown
    replayed = cli("replay", release / "run", "--incidents", "--trust").out
    assert "confirmed: the env raised at step 3" in replayed
    assert "2 of 2 episodes confirmed" in cli("replay", release / "run", "--trust").out


@since_0_2
def test_the_hyperparameters_open(release, cli, tmp_path):
    """A second run with another rate makes the stored one show."""
    first = Path(shutil.copytree(release / "run", tmp_path / "sweep/first"))
    second = Path(shutil.copytree(first, tmp_path / "sweep/second"))
    for path in second.glob("params/*.json"):
        path.write_text(path.read_text().replace("0.0125", "0.5"))
        path.rename(path.with_name("params-0.json"))
    (stored,) = first.glob("params/*.json")
    for path in second.glob("episodes/*"):
        text = path.read_text().replace(stored.stem, "params-0").replace('"run-', '"run-2')
        path.write_text(text.replace('"episode_id":"', '"episode_id":"2'))
    table = cli("ls", tmp_path / "sweep", "--group").out
    assert "0.0125" in table
    assert "0.5" in table


@since_0_2
def test_the_folder_of_an_evaluate_opens(release, cli):
    frame = episodes_frame(release / "evaluate")
    assert frame["episode_return"].tolist() == [5] * 10 + [10] * 10
    sides = cli("compare", release / "evaluate", "--trial", "old", "--trial", "new", "--json").data
    assert (sides["a"]["return_mean"], sides["b"]["return_mean"]) == (5, 10)


@pytest.mark.parametrize(
    "best",
    sorted((ROOT / "tests/data").glob("release_*/ray_*/best")),
    ids=lambda path: "-".join(path.parts[-3:-1]),
)
def test_a_checkpoint_of_any_release_and_ray_plays(best, tmp_path):
    skip_if_numpy_is_too_old(best)
    result = evaluate_checkpoint(best, 2, output_dir=tmp_path)
    assert (result.episode_return_mean, result.num_missing) == (5, 0)


@pytest.mark.parametrize("release", RELEASES[3:], ids=lambda path: path.name)
def test_the_stored_answers_and_the_audit_open(release):
    assert [each.check for each in check(release / "experiments").problems] == ["state_leaks"]
    (problem,) = check(release / "audited").problems
    assert (problem.check, problem.figures["input"]) == ("policy_mismatch", "obs/0")
    answer = read_answer(Folder.at(release / "handover"), Answer)
    assert f"step {answer.last_good_step}" in " ".join(answer.lines)


def test_a_record_of_format_1_opens():
    """It is of three iterations, and of two more from the checkpoint of the second."""
    (run,) = open_runs(ROOT / "tests/data/record_1")
    history = run.read()
    assert (history.iterations.numbers.tolist(), history.iterations.restores) == ([1, 2, 3, 4], [3])
    for name, value in {"count": 2, "return_mean": 5, "success": 1}.items():
        assert history.iterations[f"episodes/{name}"].tolist() == [value] * 4
    assert (history.settings.get("gamma"), history.remarks) == (0.99, [])
