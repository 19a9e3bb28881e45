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


def share(episode, holds):
    return np.mean(list(map(holds, episode.infos[1:])))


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
        ("abs(obs/0) > 2.5", lambda e: (abs(e.observations[:, 0]) > 2.5).any()),
        ("abs(return) < 2", lambda e: abs(sum(e.rewards)) < 2),
        ("mean(abs(obs/1)) > 0.8", lambda e: abs(e.observations[:, 1]).mean() > 0.8),
        ("'dock' in info/phase", lambda e: "docking" in values(e, "phase")),
        ("'dock' not in info/phase", lambda e: "docking" not in values(e, "phase")),
        ("'trunc' in ending", lambda e: e.truncated),
        ("share(info/collision) > 0.04", lambda e: share(e, lambda i: "collision" in i) > 0.04),
        (
            "share(info/speed > 1 and not info/gap > 0) >= 0.4",
            lambda e: share(e, lambda i: i["speed"] > 1 and not i.get("gap", 0) > 0) >= 0.4,
        ),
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
        pytest.param(f"info/speed > ▶{10**400}", "too large", id="400 digits"),
        ("length > -▶1e999", "too large"),
        ("share(▶length > 3) > 0", "condition on steps"),
        ("mean(▶info/speed > 3) > 0", "write share("),
        ("▶3 in info/speed", '"text" in info/key'),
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
    "abs",
    "share",
    " in ",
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


def picked(path, text):
    return episodes_frame(path, metrics=[text])[text].astype(bool).tolist()


@pytest.mark.parametrize("place", ["obs/0", "info/x", "info/array/0", "reward"])
def test_float32_values_compare_as_they_are_shown(save, place):
    shown = [1.29, 2.06, 0.1, -7.3e-5, 16777.3]

    def episode(index):
        column = np.full((4, 1), shown[index], np.float32)
        infos = [{"x": row[0], "array": row} for row in column]
        return sample(index, count=5, observations=column, infos=infos, rewards=column[1:, 0])

    path = save(*map(episode, range(5)))
    for number in shown:
        for sign in ("==", "!=", "<", "<=", ">", ">="):
            expected = [eval(f"{each} {sign} {number}") for each in shown]
            assert picked(path, f"{place} {sign} {number}") == expected
        assert picked(path, f"{number} <= max({place})") == [number <= each for each in shown]


def test_a_float64_is_not_rounded_to_fit(save):
    path = save(sample(count=1, observations=np.full((4, 1), 1.29 + 1e-9)))
    assert picked(path, "obs/0 == 1.29") == [False]


@pytest.mark.parametrize("name", ["obs/0", "info/id", "max(info/id)", "last(obs/0)"])
def test_integers_past_2_to_the_53_are_exact(save, name):
    def episode(index):
        value = 2**53 + index
        infos = [{"id": float("nan")} if index == 3 else {"id": value}] * 4
        return sample(index, count=4, observations=np.full((4, 1), value), infos=infos)

    path = save(*map(episode, range(4)))
    assert picked(path, f"{name} == {2**53 + 1}") == [False, True, False, False]
    assert picked(path, f"{name} <= {2**53}") == [True, False, False, False]


def test_names_and_texts_are_taken_as_they_are_written(save):
    infos = [
        {"pos[0]": 1, "pos0": 0, "a?": 1, "a*": 1, "ab": 0, "top\xa0speed": 1, "t": "a\nb"},
        {"pos[0]": 0, "pos0": 1, "a?": 0, "a*": 0, "ab": 1, "top speed": 1, "t": "a b"},
        {"t": "a\xa0b"},
    ]
    path = save(*(sample(i, infos=[info] * 4) for i, info in enumerate(infos)))
    for text in ("`info/pos[0]`", "info/pos[0]", "`info/a?`", "`info/a*`", "`info/top\xa0speed`"):
        assert picked(path, f"{text} > 0") == [True, False, False]
    assert picked(path, "`info/top s*` > 0") == [False, True, False]
    for position, info in enumerate(infos):
        assert picked(path, f'info/t\n==\xa0"{info["t"]}"') == [i == position for i in range(3)]
