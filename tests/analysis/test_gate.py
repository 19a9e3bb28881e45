"""`compare --fail-if-worse`, and what `compare` says about the two sides."""

import re

import numpy as np
import pytest
from scipy.stats import ttest_rel

from tests.episodes.samples import line, sample

NOISE = np.random.default_rng(0).normal(size=(2, 50))


@pytest.fixture
def compare(cli, tmp_path):
    """Compares two folders whose evaluations have one name. B's returns are `shift` higher."""

    def run(shift, *options, count=50, status=0, **of_b):
        for side, name in enumerate("ab"):
            fields = {"env_id": "Maze", "env_digest": "env-1", "explore": False, "num_missing": 0}
            episodes = [
                sample(
                    i,
                    count=count,
                    rewards=[0.0, 0.0, NOISE[side, i] + side * shift],
                    **fields | (of_b if side else {}),
                )
                for i in range(count)
            ]
            (tmp_path / f"{name}.jsonl").write_bytes(b"".join(map(line, episodes)))
        return cli("compare", "a.jsonl", "b.jsonl", *options, status=status)

    return run


def test_the_status_goes_by_the_whole_interval_and_the_margin(compare):
    # The standard error is 0.2, so the interval is about 0.4 to either side.
    assert "50 of 50 seeds got worse" in compare(-10).out
    assert "Verdict: worse" in compare(-10, "--fail-if-worse", status=1).out
    for shift, margin, status in [(-2, 1, 1), (-2, 2, 2), (-2, 3, 0), (-0.2, 0, 2), (5, 0, 0)]:
        data = compare(shift, "--fail-if-worse", "--margin", margin, "--json", status=status).data
        assert data["verdict"]["outcome"] == ["not worse", "worse", "cannot tell"][status]
    assert "goes with --fail-if-worse" in compare(0, "--margin", 1, status=2).err


def sides(save, a, b, successes=(None, None)):
    """Two iterations with these returns, in which that many of the first episodes succeed."""

    def episode(side, index, total):
        last = {} if successes[side] is None else {"is_success": index < successes[side]}
        steps = {"rewards": [0.0, 0.0, float(total)], "infos": [{}, {}, {}, last]}
        return sample(index, iteration=side, count=len(a), **steps)

    return save(*(episode(n, *each) for n, own in enumerate((a, b)) for each in enumerate(own)))


@pytest.mark.parametrize(("successes", "status"), [(0, 1), (91, 1), (99, 0), (100, 0)])
def test_success_is_judged_with_no_option(cli, save, successes, status):
    returns = NOISE.ravel()
    path = sides(save, returns, returns, (100, successes))
    verdict = cli("compare", path, "--fail-if-worse", status=status).out.splitlines()[0]
    if status:
        assert f"Success fell by {100 - successes} points" in verdict
    else:
        assert "rule out a fall of success by 10 points, which counts as large" in verdict
        assert f"a fall of the return by {0.8 * returns.std(ddof=1):.3g}," in verdict


def test_ten_episodes_that_allow_a_collapse_do_not_pass(cli, save):
    collapse = [0.0] * 9 + [-100.0]
    path = sides(save, [0.0] * 10, collapse)
    data = cli("compare", path, "--fail-if-worse", "--json", status=2).data
    assert data["interval_over_episodes"] == pytest.approx([-32.6, 12.6], abs=0.05)
    needed = int(re.search(r"About (\d+) episodes a side", data["verdict"]["reason"])[1])
    times = -(-needed // 10) + 1
    cli("compare", sides(save, [0.0] * 10 * times, collapse * times), "--fail-if-worse", status=1)


def test_few_episodes_pass_only_if_b_is_clearly_better(compare):
    assert "About 30 episodes" in compare(0.3, "--fail-if-worse", count=20, status=2).out
    compare(5, "--fail-if-worse", count=20)


def test_a_b_that_crashes_does_not_widen_its_own_margin(cli, save):
    path = sides(save, [500.0] * 100, [500.0] * 98 + [0.0] * 2)
    assert "do not rule out" in cli("compare", path, "--fail-if-worse", status=2).out


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"count": 9}, "10 episodes a side"),
        ({"num_missing": 1}, "B lacks 1"),
        ({"episode_return": float("nan")}, "not finite"),
        ({"explore": True}, "Exploration differs"),
        ({"env_id": "Hopper"}, "envs differ"),
        ({"env_digest": "env-2"}, "configs differ"),
    ],
)
def test_it_says_when_it_cannot_tell(compare, options, reason):
    verdict = compare(-10, "--fail-if-worse", "--json", status=2, **options).data["verdict"]
    assert verdict["outcome"] == "cannot tell"
    assert reason in verdict["reason"]


@pytest.mark.parametrize(
    ("fields", "kind", "text"),
    [
        ({"env_id": "Hopper"}, "env", "A has Maze, and B has Hopper"),
        ({"env_digest": "env-2"}, "env_digest", "configs differ"),
        ({"explore": True}, "explore", "A has it off, and B has it on"),
        ({"seed": None}, "seeds", "0 share a seed"),
        ({"observations": np.full((4, 2), -1.0)}, "starts", "50 seeds gave another first"),
        ({"num_missing": 3}, "missing", "B lacks 3"),
    ],
)
def test_what_differs_apart_from_the_weights_comes_first(compare, fields, kind, text):
    first, second, *_ = compare(0, **fields).out.splitlines()
    assert "differ in more than their weights" in first
    assert text in second
    assert [each["kind"] for each in compare(0, "--json", **fields).data["setup_differences"]] == [
        kind
    ]


def test_other_seats_are_named(cli, save):
    def match(iteration, module):
        agents = {"red": {"module": module}}
        steps = {"rewards": [{"red": 1.0}] * 3, "observations": None, "actions": None}
        return sample(count=1, iteration=iteration, agents=agents, **steps)

    assert "seats differ" in cli("compare", save(match(1, "main"), match(2, "v1"))).out


def test_sides_with_one_name_are_told_apart_by_their_paths(compare):
    _, first, second, *_ = compare(0).out.splitlines()
    assert first.startswith("A: a.jsonl: a at iteration 1,")
    assert second.startswith("B: b.jsonl: a at iteration 1,")


def test_strict_passes_only_what_is_shown_to_be_within_the_margin(compare):
    low, high = ttest_rel(NOISE[1], NOISE[0]).confidence_interval()
    strict = "--fail-if-worse", "--strict", "--margin", 1
    assert "rule out a fall of the return by 1." in compare(-1 - low + 0.01, *strict).out
    assert "would decide" in compare(-1 - low - 0.01, *strict, status=2).out
    compare(-1 - high - 0.01, *strict, status=1)
    assert "About 50 episodes a side" in compare(9, *strict, count=49, status=2).out
    compare(-9, *strict, count=49, status=1)


def test_strict_says_about_how_many_episodes_would_decide(compare):
    differences = NOISE[1] - NOISE[0]
    needed = (1.96 * differences.std(ddof=1) / 0.1) ** 2
    out = compare(0.1 - differences.mean(), "--fail-if-worse", "--strict", status=2).out
    said = int(re.search(r"About (\d+) episodes a side", out)[1])
    assert said == pytest.approx(needed, rel=0.1)


@pytest.mark.parametrize(
    ("after", "options", "status"),
    [(490, [], 1), (500, [], 0), (500, ["--strict"], 2), (500, ["--strict", "--margin", 1], 0)],
)
def test_episodes_that_are_all_equal(cli, save, after, options, status):
    episodes = [
        sample(i, iteration=n, count=50, rewards=[0, 0, float(total)])
        for n, total in enumerate((500, after))
        for i in range(50)
    ]
    out = cli("compare", save(*episodes), "--fail-if-worse", *options, status=status).out
    assert f"B - A: {after - 500}, the same for all" in out
    assert "interval [" not in out


@pytest.mark.parametrize("picking", [["--where", "return > -1"], ["--best", "-n", 20]])
def test_no_verdict_comes_from_picked_episodes(cli, save, picking):
    episodes = [
        sample(i, iteration=side, count=None, rewards=[0.0, 0.0, NOISE[side, i]])
        for side in (0, 1)
        for i in range(50)
    ]
    out = cli("compare", save(*episodes), *picking, "--fail-if-worse", status=2).out
    assert f"cannot tell. The episodes picked by {picking[0]}" in out
    for more in ([], ["--dip"]):
        assert f"picked by {picking[0]}" in cli("compare", save(*episodes), *picking, *more).out


def race(iteration, index, flags):
    """An episode of the agents a and b, of which those in `flags` report success."""
    last = {agent: {"is_success": flags[agent]} if agent in flags else {} for agent in "ab"}
    return sample(
        index,
        iteration=iteration,
        count=100,
        agents={"a": {}, "b": {}},
        observations=None,
        actions=None,
        rewards=[{"a": 1.0, "b": 1.0}] * 4,
        infos=[*[{"a": {}, "b": {}}] * 4, last],
    )


def test_an_agent_that_reports_only_its_successes(cli, save):
    path = save(
        *(race(1, i, {"a": True, "b": True}) for i in range(100)),
        *(race(2, i, {"b": True}) for i in range(100)),
    )
    out = cli("compare", path, "--fail-if-worse", status=1).out
    assert "success fell from 100% to 50%" in out
    assert [row["success_mean"] for row in cli("ls", path, "--json").data] == [1, 0.5]
    assert len(cli("ls", path, "--episodes", "--where", "success < 1", "--json").data) == 100


def test_an_opponent_that_never_reports_success_does_not_stop_the_gate(cli, save):
    path = save(*(race(n, i, {"a": n == 1}) for n in (1, 2) for i in range(100)))
    out = cli("compare", path, "--fail-if-worse", "--metric", "success", status=1).out
    assert "agent b never does" in out


@pytest.mark.parametrize(("margin", "status"), [(0.02, 2), (0.05, 0)])
@pytest.mark.parametrize("num_halves", [0, 1])
def test_half_a_failure_does_not_help_to_pass_a_strict_gate(cli, save, num_halves, margin, status):
    path = save(
        *(race(1, i, {"a": True, "b": True}) for i in range(100)),
        *(race(2, i, {"a": i >= num_halves, "b": True}) for i in range(100)),
    )
    strict = ["--fail-if-worse", "--strict", "--metric", "success", "--margin", margin]
    cli("compare", path, *strict, status=status)


def test_no_seed_gets_worse_by_rounding(cli, save):
    episodes = [
        sample(i, iteration=n, episode_return=total)
        for n, total in enumerate((0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1))
        for i in range(3)
    ]
    assert "0 of 3 seeds got worse" in cli("compare", save(*episodes)).out
