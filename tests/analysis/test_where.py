"""`--where`, checked against plain Python over the values that the episodes were made of."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_tools import episodes_frame, read_episodes, steps_frame
from rllib_tools.analysis.query import loading, picking
from rllib_tools.analysis.query.where import syntax
from tests.episodes.samples import sample


def drive(index):
    generator = np.random.default_rng(index)
    length = int(generator.integers(1, 40))
    infos = [
        {
            "speed": float(generator.normal(1, 1)),
            "phase": str(generator.choice(["cruise", "docking"], p=[0.97, 0.03])),
            "speed (m/s)": t,
            **({"collision": 1} if generator.random() < 0.02 else {}),
            **({"gap": math.nan if generator.random() < 0.1 else 2.0} if t % 5 == 4 else {}),
        }
        for t in range(length + 1)
    ]
    return sample(
        index,
        count=60,
        observations=generator.normal(size=(length + 1, 2)),
        actions=generator.integers(3, size=length),
        rewards=generator.normal(size=length),
        infos=infos,
        terminated=index % 3 > 0,
        truncated=index % 3 == 0,
        runner=index % 2,
    )


DRIVES = [drive(index) for index in range(60)]


@pytest.fixture
def run(save, monkeypatch):
    monkeypatch.setattr(loading, "_BATCH_BYTES", 20_000)
    return save(*DRIVES)


def values(episode, key):
    return [info[key] for info in episode.infos if key in info]


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("episode_return < 0", lambda e: sum(e.rewards) < 0),
        ("-1.5e0 <= return <= +2", lambda e: -1.5 <= sum(e.rewards) <= 2),
        ('ending == "truncated"', lambda e: e.truncated),
        ("terminated AND runner == 1", lambda e: e.terminated and e.runner == 1),
        ("info/collision > 0", lambda e: values(e, "collision")),
        ("not info/collision", lambda e: not values(e, "collision")),
        ("info/phase == 'docking'", lambda e: "docking" in values(e, "phase")),
        ("first(info/phase) != 'cruise'", lambda e: e.infos[0]["phase"] != "cruise"),
        ("max(info/speed) > 3", lambda e: max(values(e, "speed")) > 3),
        ("min(info/speed) > 0", lambda e: min(values(e, "speed")) > 0),
        ("mean(info/speed) > 1", lambda e: np.mean(values(e, "speed")) > 1),
        ("sum(info/collision) >= 2", lambda e: sum(values(e, "collision")) >= 2),
        ("first(info/speed) > last(info/speed)", lambda e: np.diff(values(e, "speed")).sum() < 0),
        ("2.9 < info/speed < 3.1", lambda e: any(2.9 < v < 3.1 for v in values(e, "speed"))),
        ("info/gap == nan", lambda e: np.isnan(values(e, "gap")).any()),
        ("info/speed > info/gap", lambda e: any(i["speed"] > i.get("gap", 99) for i in e.infos)),
        ("`info/speed (m%2Fs)` == 30", lambda e: e.length >= 30),
        ("obs/* > 2.5", lambda e: (e.observations > 2.5).any()),
        ("reward > 2", lambda e: max(e.rewards) > 2),
        ("last(action) == 2", lambda e: e.actions[-1] == 2),
        (
            "(length < 9 or info/collision > 0) and not ending == 'truncated'",
            lambda e: (e.length < 9 or values(e, "collision")) and not e.truncated,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_picks_what_python_picks(run, text, holds):
    expected = [episode.index for episode in DRIVES if holds(episode)]
    assert 0 < len(expected) < len(DRIVES)
    assert [episode.index for episode in read_episodes(run, where=text)] == expected


def first(episode, holds):
    return next((t for t, info in enumerate(episode.infos) if holds(info)), math.inf)


@pytest.mark.parametrize(("word", "join"), [("and", max), ("or", min)])
def test_the_step_by_which_it_was_met(cli, run, word, join):
    text = f"info/collision > 0 {word} info/speed > 2"
    steps = {
        e.index: join(first(e, lambda i: "collision" in i), first(e, lambda i: i["speed"] > 2))
        for e in DRIVES
    }
    rows = cli("ls", run, "--episodes", "--where", text, "--json").data
    assert {row["index"]: row["first_step"] for row in rows} == {
        index: step for index, step in steps.items() if step < math.inf
    }


def test_show_opens_around_that_step(cli, run):
    out = cli("show", run, "--where", "`info/speed (m%2Fs)` >= 25", "--best").out
    steps = [int(line.split()[0]) for line in out.splitlines() if line[:4].strip().isdecimal()]
    best = max((e for e in DRIVES if e.length >= 25), key=lambda e: e.episode_return)
    assert steps == list(range(15, min(35, best.length) + 1))
    assert "first met at step 25" in out


def test_the_other_readers_and_commands_take_it(cli, run):
    count = sum(bool(values(e, "collision")) for e in DRIVES)
    where = "info/collision > 0"
    assert len(episodes_frame(run, where=where)) == count
    assert steps_frame(run, where=where)["episode_id"].nunique() == count
    assert f"{count} of 60" in cli("ls", run, "--where", where).out
    assert "None of the 60 episodes" in cli("ls", run, "--where", "length > 99", status=2).err
    assert "once" in cli("ls", run, "--where", where, "--where", where, status=2).err


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("info/speed ▶= 3", "Write =="),
        ("length > 1 and ▶info/sped > 3", "Did you mean 'info/speed'"),
        ("▶collision > 0", "'info/collision'"),
        ("ending == ▶truncted", "Text goes in quotes"),
        ("ending == ▶'truncted'", "Did you mean 'truncated'"),
        ("▶maximum(info/speed) > 3", "no function 'maximum'"),
        ("max(▶length) > 3", "one length"),
        ("▶info/phase > 3", "mixes text with numbers"),
        ("▶max(info/phase) == 'a'", "only first and last"),
        ("`info/é` > 1 ▶&& length > 1", "joined by and"),
        ("info/phase == ▶'a", "not closed"),
        ("▶(length > 3", "brackets"),
        ("length >▶", "Write comparisons"),
        ("length > ▶3x", "not a number"),
        ("▶length + 1 > 3", "Write comparisons"),
        ("▶1 < 2", "Compare a field"),
        ("▶__import__('os')", "no function"),
        ("▶policy/entropy > 1", "No episode has"),
    ],
)
def test_a_mistake_is_pointed_at(cli, run, marked, message):
    error = cli("ls", run, "--where", marked.replace("▶", ""), status=2).err
    assert message in error
    if "import" not in marked:
        assert f"At character {marked.index('▶') + 1} of `{marked}`" in error


def test_a_name_that_only_other_episodes_have_is_no_mistake(run):
    calm = next(e for e in DRIVES if not values(e, "collision"))
    picked = picking.Episodes(run).pick(
        picking.Query(seeds=[calm.seed], where="not info/collision")
    )
    assert [entry.index for entry in picked] == [calm.index]


WORDS = [
    "info/a",
    "length",
    "max",
    "(",
    ")",
    "<",
    "==",
    "not",
    "and",
    "-",
    "1",
    "'é'",
    "`",
    " ",
    "*",
]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=2), max_size=12).map("".join))
def test_any_text_is_parsed_or_refused(text):
    try:
        assert syntax.comparisons(syntax.parse(text))
    except syntax.ConditionError as error:
        assert "▶" in str(error)


def test_limits():
    for text in ("(" * 900 + "length" + ")" * 900, "length > 1 or " * 200):
        with pytest.raises(ValueError, match=r"At character|at most"):
            syntax.parse(text)


def test_a_seed_past_2_to_the_53_is_exact(save):
    path = save(*(sample(i, count=2, seed=2**60 + i) for i in range(2)))
    assert [e.index for e in read_episodes(path, where=f"seed == {2**60 + 1}")] == [1]
