"""`compare` after `evaluate old new --vary`, and what `evaluate` suggests."""

import shlex

import pytest
from scipy import stats

from rllib_tools import compare
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.analysis.query.picking import Episodes, Query
from rllib_tools.analysis.tables import listing
from tests.analysis.stories import labelled, returns, write

NAMES = "--trial", "old", "--trial", "new"
ON_RETURN = "--fail-if-worse", "--metric", "return"


def played(conditions, **of_new):
    """`old` is of the later iteration. `of_new` holds under the last condition."""
    found = {}
    for name, iteration in (("old", 9), ("new", 3)):
        for condition in conditions:
            own = of_new if (name, condition) == ("new", conditions[-1]) else {}
            label = f"{name} {condition}".strip()
            fields = {"iteration": iteration, "env_digest": f"env-{condition}"} | own
            found[label] = labelled(label, len(found), **fields)
    return found


@pytest.fixture
def store(tmp_path):
    def to_file(found, name="scores"):
        write(tmp_path / name / "episodes/all.jsonl", [e for own in found.values() for e in own])
        return name

    return to_file


@pytest.mark.parametrize(
    "conditions",
    [
        ["wind=0", "wind=9"],
        ["market/volatility=1 gain=[1,2]", "market/volatility=1 gain=[3, 4]", "x=a b"],
    ],
)
def test_each_condition_is_compared_with_itself(cli, store, conditions):
    found = played(conditions, shift=-3)
    path = store(found)
    data = cli("compare", path, *NAMES, "--fail-if-worse", "--json", status=1).data
    assert [each["condition"] for each in data["conditions"]] == conditions
    for each in data["conditions"]:
        old, new = (returns(found[f"{name} {each['condition']}"]) for name in ("old", "new"))
        # The return and success are judged under each condition.
        expected = stats.ttest_rel(new, old).confidence_interval(1 - 0.025 / len(conditions))
        assert each["interval_over_episodes"] == pytest.approx(list(expected), rel=1e-4)
    assert data["verdict"]["reason"].startswith(f"Under {conditions[-1]}: The return fell by")
    assert cli("compare", path, "--fail-if-worse", "--json", status=1).data == data

    command = cli("compare", path, *NAMES).out.splitlines()[-1].split("did worst: ")[1]
    one = cli(*shlex.split(command)[1:], "--json").data
    assert (one["a"]["trial"], one["b"]["trial"]) == tuple(
        f"{n} {conditions[-1]}" for n in ("old", "new")
    )
    cli("compare", path, "--trial", "new", "--trial", "old", *ON_RETURN)


def test_a_fall_that_is_clear_alone_may_not_be_among_many(cli, store):
    conditions = [f"wind={n}" for n in range(8)]
    level = played(conditions)
    differences = returns(level["new wind=7"]) - returns(level["old wind=7"])
    path = store(played(conditions, shift=-differences.mean() - 2.3 * stats.sem(differences)))
    cli("compare", path, "--trial", "old wind=7", "--trial", "new wind=7", *ON_RETURN, status=1)
    assert "cannot tell" in cli("compare", path, *NAMES, *ON_RETURN, status=2).out


def test_intervals_under_three_conditions_are_called_by_their_level(cli, store):
    out = cli("compare", store(played(["wind=0", "wind=1", "wind=2"])), *NAMES).out
    assert "Intervals are at 98.3%" in out
    assert "95% interval" not in out
    for each in compare("scores", trial=["old", "new"]).conditions.values():
        assert "98.3% interval [" in str(each)
        assert "95% interval" not in str(each)
        assert "luck" not in str(each)


def test_success_strictness_and_a_condition_without_a_partner(cli, store):
    found = played(["wind=0", "wind=9"], success_rate=0.2)
    out = cli("compare", store(found), *NAMES, "--fail-if-worse", status=1).out
    assert out.startswith("Verdict: worse. Under wind=9: Success fell by 84 points")
    cli("compare", "scores", *NAMES, *ON_RETURN, "--strict", "--margin", 2)
    assert "Under wind=0" in cli("compare", "scores", *NAMES, *ON_RETURN, "--strict", status=2).out
    del found["new wind=9"]
    assert "old wind=9" in cli("compare", store(found), *NAMES, *ON_RETURN, status=2).out


def test_two_folders_of_one_checkpoint_each(cli, store):
    for name, shift in (("before", 0), ("after", -3)):
        store(
            {c: labelled(c, i, shift=shift * i) for i, c in enumerate(["wind=0", "wind=9"])}, name
        )
    data = cli("compare", "before", "after", "--json").data
    assert [each["difference"] for each in data["conditions"]] == pytest.approx([0, -3])


def test_a_checkpoints_name_picks_it_under_every_condition(cli, store):
    labels = ["old wind=0", "old wind=9", "old 2 wind=0", "older wind=0", "new", "new wind=9"]
    path = store({label: labelled(label, i) for i, label in enumerate(labels)})

    def picked(name):
        return {entry.label for entry in Episodes(path).pick(Query(trials=[name]))}

    assert picked("old") == {"old wind=0", "old wind=9"}
    assert picked("old 2") == {"old 2 wind=0"}
    assert picked("new") == {"new"}
    cli("ls", path, "--trial", "ol", status=2)
    # Two conditions are never pooled into one side.
    error = cli("compare", path, "--trial", "old", "--trial", "new", status=2).err
    assert "Each side must be one evaluation" in error


def test_two_conditions_differ_in_their_values(cli, store):
    path = store(played(["wind=0", "wind=12"]))
    out = cli("compare", path, "--trial", "old wind=0", "--trial", "old wind=12").out
    assert "differ in `wind`, 0 against 12." in out


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["old", "new"], ["old", "new"]),
        (["old wind=0", "old wind=9", "new wind=0", "new wind=9"], ["old", "new"]),
        (
            ["PPO_lr=1 gain=[1, 2]", "PPO_lr=1 gain=[3]", "b c gain=[1, 2]", "b c gain=[3]"],
            ["PPO_lr=1", "b c"],
        ),
        (["wind=9", "wind=0"], ["wind=9", "wind=0"]),
    ],
)
def test_evaluate_suggests_like_against_like_in_the_order_given(cli, store, labels, expected):
    path = store({label: labelled(label, i, iteration=9 - i) for i, label in enumerate(labels)})
    episodes = Episodes(path, metric=Metric("max(info/force)", lower_is_better=True))
    rows = listing.evaluation_rows(episodes, episodes.pick(Query()))
    assert [row["label"] for row in rows] == labels
    comparing, show, *_ = listing.next_steps(path, rows, [], None, True).splitlines()[2:]
    a, b = expected
    assert shlex.split(comparing)[1:] == [
        "compare",
        path,
        "--trial",
        a,
        "--trial",
        b,
        "--cost",
        "max(info/force)",
    ]
    cli(*shlex.split(comparing)[1:])
    assert "--worst --cost" in show
