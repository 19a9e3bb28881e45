"""Parameters, groups of seeds, and one side's return."""

import json

import numpy as np
import pytest
from scipy.stats import mstats, ttest_1samp, ttest_ind

from rllib_tools import RecordEvaluation, episodes_frame
from rllib_tools.analysis import statistics
from tests.episodes.samples import line, sample
from tests.helpers import evaluated, ppo

GENERATOR = np.random.default_rng(3)
SCORES = {lr: GENERATOR.normal(mean, 2, 12) for lr, mean in ((0.1, 3), (0.01, 5), (0.001, -5))}


@pytest.fixture
def sweep(tmp_path):
    def write(scores=SCORES):
        for number, (lr, own) in enumerate(scores.items()):
            for seed, score in enumerate(own):
                trial = f"t{number}_{seed:02}"
                folder = tmp_path / "sweep" / f"PPO_{trial}_0"
                (folder / "episodes").mkdir(parents=True)
                params = {"lr": lr, "seed": seed, "gamma": 0.9, "_model_config": {"sizes": [8, 8]}}
                (folder / "params.json").write_text(json.dumps(params))
                episodes = [
                    sample(
                        i,
                        count=2,
                        trial=trial,
                        iteration=n,
                        rewards=[0, 0, (n - 1) * score + (-1) ** i],
                        infos=[{"heat": n * number + seed / 100}] * 4,
                    )
                    for n in (1, 2)
                    for i in range(2)
                ]
                (folder / "episodes/all.jsonl").write_bytes(b"".join(map(line, episodes)))
        return tmp_path / "sweep"

    return write


def test_ls_shows_what_differs_and_trial_picks_by_it(cli, sweep):
    path = sweep()
    assert cli("ls", path).out.split()[:4] == ["trial", "lr", "seed", "iteration"]
    assert cli("ls", path, "--json").data[0]["params"] == {"lr": 0.1, "seed": 0}
    for name, trials in {
        "lr=1e-3,seed=2": ["t2_02"],
        "t*_11": ["t0_11", "t1_11", "t2_11"],
        "PPO_t1_03_0": ["t1_03"],
        "sizes=[8, 8], lr=0.1, seed=1": ["t0_01"],
    }.items():
        rows = cli("ls", path, "--trial", name, "--iteration", "last", "--json").data
        assert [row["trial"] for row in rows] == trials
    assert "lr=0.001, lr=0.01" in cli("ls", path, "--trial", "lr=5", status=2).err


def test_scored_checkpoints_in_a_trials_folder_are_no_further_seeds(cli, sweep):
    path = sweep({0.1: [1, 2]})

    def score(trial, label):
        episodes = [sample(i, count=2, trial=label, label=label, iteration=2) for i in range(2)]
        file = path / f"PPO_{trial}_0/episodes/{label}.jsonl"
        file.write_bytes(b"".join(map(line, episodes)))

    def groups(*options):
        return sorted(row["trials"] for row in cli("ls", path, "--group", "--json", *options).data)

    score("t0_00", "a wind=0")
    score("t0_00", "a wind=9")
    score("t0_01", "b wind=0")
    assert groups() == [["a wind=0"], ["a wind=9"], ["b wind=0"], ["t0_00", "t0_01"]]
    assert groups("--trial", "a wind=9", "--trial", "b") == [["a wind=9"], ["b wind=0"]]
    # One checkpoint of each run, under one condition, is a sample of runs.
    assert groups("--trial", "* wind=0") == [["a wind=0", "b wind=0"]]
    error = cli("compare", path, "--trial", "a", "--trial", "t0_01", status=2).err
    assert "Each side must be one evaluation" in error


def test_groups_agree_with_rliable(cli, sweep, monkeypatch):
    # rliable needs arch 7, which calls this private decorator as pandas 2 had it.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_: lambda f: f)
    from rliable import library, metrics

    path, matrices = sweep(), {f"lr={lr}": own[:, None] for lr, own in SCORES.items()}
    points, _ = library.get_interval_estimates(
        matrices,
        lambda scores: np.array([metrics.aggregate_mean(scores), metrics.aggregate_iqm(scores)]),
        reps=10,
        random_state=np.random.RandomState(0),
    )
    rows = cli("ls", path, "--group", "--json").data
    assert [row["group"] for row in rows] == sorted(points, key=lambda name: -points[name][0])
    for row in rows:
        assert [row["return_mean"], row["return_iqm"]] == pytest.approx(points[row["group"]])
        students = ttest_1samp(matrices[row["group"]][:, 0], 0).confidence_interval()
        assert row["return_interval_over_runs"] == pytest.approx(students, rel=1e-5)
        trimmed = mstats.trimmed_mean_ci(matrices[row["group"]][:, 0], (0.25, 0.25))
        assert row["iqm_interval_over_runs"] == pytest.approx(trimmed, abs=0.1 * np.ptp(trimmed))

    data = cli("compare", path, "--trial", "lr=0.1", "--trial", "lr=0.01", "--json").data
    pair = {"b,a": (matrices["lr=0.01"], matrices["lr=0.1"])}
    points, bounds = library.get_interval_estimates(
        pair, metrics.probability_of_improvement, reps=1000, random_state=np.random.RandomState(0)
    )
    assert data["over_runs"]["probability_b_beats_a"] == pytest.approx(points["b,a"])
    assert data["over_runs"]["probability_interval"] == pytest.approx(bounds["b,a"][:, 0], abs=0.06)
    assert data["difference"] == pytest.approx(SCORES[0.01].mean() - SCORES[0.1].mean())
    assert (data["setup_differences"], data["interval_over_episodes"]) == ([], None)
    assert [change["series"] for change in data["changes"]] == ["info/heat"]


def test_a_lead_is_clear_when_welchs_test_says_so():
    generator = np.random.default_rng(0)
    pairs = [(generator.normal(size=5), generator.normal(2, 2, 8)) for _ in range(200)]
    expected = [ttest_ind(a, b, equal_var=False).pvalue < 0.05 for a, b in pairs]
    assert [statistics.differ(a, b) for a, b in pairs] == expected
    assert 50 < sum(expected) < 150


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ({0.1: [1, 2, 3], 0.2: [91, 92, 93]}, "too few runs to tell"),
        ({0.1: [1, 2, 3, 4, 5], 0.2: [2, 3, 4, 5, 6]}, "of lr=0.2 over lr=0.1 is within noise"),
        ({0.1: [1, 2, 3, 4, 5], 0.2: [12, 13, 14, 15, 16]}, "lr=0.2 is clearly ahead"),
    ],
)
def test_it_says_how_sure_the_ranking_is(cli, sweep, scores, verdict):
    path = sweep(scores)
    out = cli("ls", path, "--group").out
    assert verdict in out
    assert sum(word in out for word in ("too few", "within noise", "clearly ahead")) == 1
    assert ("too few runs" in cli("compare", path).out) == ("too few" in verdict)
    assert "10 runs a side" in cli("compare", path, "--fail-if-worse", status=2).out


def test_a_side_is_one_setting_and_one_settings_runs_pair_with_themselves(cli, sweep):
    path = sweep()
    assert "lr=0.1, lr=0.01" in cli("compare", path, status=2).err
    data = cli("compare", path, "--trial", "lr=0.1", "--json").data
    assert (data["paired"], data["difference"]) == (True, pytest.approx(SCORES[0.1].mean()))


def test_runs_with_unknown_parameters_are_not_joined(cli, save):
    path = save(sample(count=1, trial="a"), sample(count=1, trial="b"))
    assert "are not joined" in cli("ls", path, "--group").out
    assert len(cli("ls", path, "--group", "--json").data) == 2


def test_plain_loops_under_an_output_dir(build, cli, tmp_path):
    settings = {"a0": (1e-3, 0, "s3cret"), "a1": (1e-3, 1, "s3cret"), "b0": (1e-3, 0, "hunter")}
    for name, (lr, seed, token) in {**settings, "c0": (1e-2, 0, "s3cret")}.items():
        function = RecordEvaluation(output_dir=tmp_path / "runs" / name)
        config = ppo(token=token).training(lr=lr).debugging(seed=seed)
        build(evaluated(config, function, episodes=2)).evaluate()
    assert [name for name in episodes_frame("runs") if name.startswith("config/")] == [
        "config/env_config/token",
        "config/lr",
        "config/seed",
    ]
    assert sorted(row["runs"] for row in cli("ls", "runs", "--group", "--json").data) == [1, 1, 2]
    (row,) = cli("ls", "runs", "--trial", "c0", "--json").data
    assert row["params"]["lr"] == 0.01
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("runs/*/*/*"))


def game(index, winner, iteration=1, players="ab"):
    rewards = {player: 1.0 if player == winner else -1.0 for player in players}
    agents = {
        p: {"module": "main" if p == "a" else "rival", "return": r} for p, r in rewards.items()
    }
    steps = {"observations": None, "actions": None, "infos": None, "rewards": [rewards]}
    return sample(index, count=4, iteration=iteration, agents=agents, **steps)


def test_one_sides_return_in_a_zero_sum_game(cli, save, said):
    games = [game(i, w, n) for n, wins in ((1, "aaba"), (2, "bbab")) for i, w in enumerate(wins)]
    path = save(*games)

    def means(*options):
        return [row["return_mean"] for row in cli("ls", path, *options, "--json").data]

    assert means() == [0, 0]
    assert means("--agent", "a") == means("--module", "main") == [0.5, -0.5]
    assert means("--where", "return/b > 0", "--agent", "b") == [1, 1]
    assert cli("compare", path, "--agent", "b", "--json").data["difference"] == 1
    for option, agent in (("--worst", "a"), ("--best", "b")):
        assert (
            cli("show", path, "--iteration", 1, option, "--agent", agent, "--json").data["index"]
            == 2
        )
    assert "Choose from a, b" in cli("ls", path, "--agent", "zz", status=2).err

    path = save(*games[:3], game(3, "b", players="bc"))
    assert means("--agent", "a") == [pytest.approx(1 / 3)]
    assert said("1 episodes lack the agent a")
    assert "multi-agent" in cli("ls", save(sample(count=1)), "--agent", "a", status=2).err


def test_picked_episodes_put_no_setting_clearly_ahead(cli, tmp_path):
    settings = {"steady": [20] * 20, "wild": [200] + [-100] * 19}
    for name, returns in settings.items():
        for seed in range(5):
            (folder := tmp_path / f"sweep/{name}{seed}/episodes").mkdir(parents=True)
            (folder.parent / "params.json").write_text(json.dumps({"kind": name, "seed": seed}))
            episodes = [
                sample(i, count=20, trial=f"{name}{seed}", rewards=[0, seed - 2, float(total)])
                for i, total in enumerate(returns)
            ]
            (folder / "1.jsonl").write_bytes(b"".join(map(line, episodes)))
    assert [row["return_mean"] for row in cli("ls", "sweep", "--group", "--json").data] == [20, -85]
    picking = "ls", "sweep", "--group", "--where", "return > 0"
    out = cli(*picking).out
    assert "clearly ahead" not in out
    assert "only of the episodes picked by --where 'return > 0'" in out
    assert [row["behind_best"] for row in cli(*picking, "--json").data] == [None, None]
    assert "steady is clearly ahead" in cli("ls", "sweep", "--group", "--metric", "return > 0").out


def test_two_seeds_give_no_interval_of_the_iqm_and_equal_scores_tie(cli, sweep):
    path = sweep({0.1: [0, 0], 0.01: [0, 0], 0.001: [0, 0], 1: [-1, -3]})
    rows = cli("ls", path, "--group", "--json").data
    assert [row["rank"] for row in rows] == [1, 1, 1, 4]
    assert [row["iqm_interval_over_runs"] for row in rows] == [None] * 4
    assert "It is a tie between" in cli("ls", path, "--group").out
