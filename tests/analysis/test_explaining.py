"""What `compare` says has changed, on episodes with planted changes and without."""

import shlex

import gymnasium as gym
import numpy as np
import pytest

from benchmarks import error_rates
from tests.episodes.samples import sample


def episode(iteration, index, change=lambda steps, generator: None, count=30):
    generator = np.random.default_rng([iteration, index])
    length = 20
    steps = {
        "observations": generator.normal(size=(length + 1, 3)),
        "actions": generator.integers(3, size=length),
        "rewards": generator.normal(size=length),
        "infos": [
            {"speed": generator.normal(), "collision": False, "phase": "cruise", "dt": 0.1}
            for _ in range(length + 1)
        ],
    }
    change(steps, generator)
    return sample(index, iteration=iteration, count=count, **steps)


@pytest.fixture
def compare(cli, save):
    def run(change, *options, before=lambda *_: None, count=30):
        a = [episode(1, i, before, count) for i in range(count)]
        b = [episode(2, i, change, count) for i in range(count)]
        return cli("compare", save(*a, *b), *options)

    return run


def collide(steps, generator):
    steps["infos"][13]["collision"] = generator.random() < 0.6


def test_an_event_with_the_command_that_shows_it(cli, compare):
    share = np.mean([episode(2, i, collide).infos[13]["collision"] for i in range(30)])
    out = compare(collide).out
    assert f"info/collision  happened in 0% -> {100 * share:.3g}% of episodes" in out
    assert "caus" not in out
    (change,) = compare(collide, "--json").data["changes"]
    assert change["interval"][0] < share < change["interval"][1]
    assert change["example"]["step"] == 13
    shown = cli(*shlex.split(change["example"]["command"])[1:], "--json").data
    assert (shown["iteration"], shown["seed"]) == (2, change["example"]["seed"])
    assert dict(zip(*shown["steps"].values(), strict=True))[13] == 1


def spike(steps, generator):
    steps["infos"][7]["speed"] = 9 + generator.normal()


def dock(steps, generator):
    for info in steps["infos"][11:]:
        info["phase"] = "docking"


def brake(steps, generator):
    steps["actions"][:12] = 2


def warn(steps, generator):
    steps["infos"][4]["warning"] = 1


def lose(steps, generator):
    steps["observations"][9, 1] = np.nan


@pytest.mark.parametrize(
    ("change", "measure", "step"),
    [
        (spike, ("info/speed", "max", None), 7),
        (dock, ("info/phase", "share", "docking"), 11),
        (warn, ("info/warning", "present", None), 4),
        (lose, ("obs/1", "not_finite", None), 9),
    ],
)
def test_each_kind_of_series_has_its_statistic(compare, change, measure, step):
    (found,) = compare(change, "--json").data["changes"]
    assert (found["series"], found["statistic"], found["value"]) == measure
    assert found["example"]["step"] == step


def test_an_action_is_shown_at_a_step_where_the_other_side_took_another(compare):
    (found,) = compare(brake, "--json").data["changes"]
    assert (found["series"], found["statistic"], found["value"]) == ("action/0", "share", 2)
    index, step = found["example"]["seed"] - 100, found["example"]["step"]
    assert episode(1, index).actions[step - 1] != 2 == episode(2, index, brake).actions[step - 1]


def test_series_that_move_together_take_one_line_and_others_their_own(compare):
    def change(steps, generator):
        steps["observations"][:, 0] += 3
        steps["observations"][:, 2] -= 3

    def mirrored(steps, generator):
        for info, seen in zip(steps["infos"], steps["observations"], strict=True):
            info["speed"] = 2 * seen[0]

    def both(steps, generator):
        change(steps, generator)
        mirrored(steps, generator)

    changes = compare(both, "--json", before=mirrored).data["changes"]
    assert {c["series"]: c["together_with"] for c in changes} == {
        "info/speed": ["obs/0"],
        "obs/2": [],
    }


def test_what_is_no_change(cli, compare, save):
    assert "Nothing else changed clearly." in compare(collide, before=collide).out
    assert "With so few episodes" in compare(dock, count=4).out
    unrecorded = compare(lambda steps, _: steps.update(infos=None), "--json")
    assert unrecorded.data["changes"] == []

    def shorten(steps, generator):
        steps.update({name: each[:-13] for name, each in steps.items()})

    names = [c["series"] for c in compare(shorten, "--keys", "info/dt", "--json").data["changes"]]
    assert names == ["length"]


def test_the_text_has_three_lines_and_the_json_the_rest(compare):
    def change(steps, generator):
        for info in steps["infos"]:
            info.update({f"new_{i}": 1 for i in range(8) if generator.random() < 0.07})

    data = compare(change, "--json").data
    assert (len(data["changes"]), data["num_more_changes"]) == (8, 0)
    out = compare(change).out
    assert (out.count("info/new_"), "which --json lists: 5." in out) == (2 * 3, True)


def test_reward_terms_split_the_difference(cli, save):
    def pay(crash):
        def change(steps, generator):
            for t, info in enumerate(steps["infos"][1:]):
                info |= {"progress": info["speed"], "fuel_cost": generator.random(), "alive": 1}
                info["crash"] = -crash * (t == 3)
                info["total"] = info["progress"] - info["fuel_cost"] + info["crash"] + 1
                steps["rewards"][t] = np.float32(info["total"])
                info["speed"] *= 3

        return change

    episodes = [episode(n, i, pay(10 * (n - 1))) for n in (1, 2) for i in range(30)]
    data = cli("compare", save(*episodes), "--json").data
    terms = {term["series"]: term["difference"] for term in data["reward_terms"]}
    assert terms.keys() == {"info/crash", "info/progress", "-info/fuel_cost", "info/alive"}
    assert next(iter(terms.items())) == ("info/crash", pytest.approx(-10))
    assert sum(terms.values()) == pytest.approx(data["difference"], abs=1e-4)

    episodes[-1].rewards[5] += 0.1
    assert cli("compare", save(*episodes), "--json").data["reward_terms"] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Hopper-v5", "Ant-v5", "Humanoid-v5"])
def test_mujocos_reward_terms(cli, save, name):
    pytest.importorskip("mujoco")
    from benchmarks.workloads import play

    env, episodes = gym.make(name), []
    env.action_space.seed(0)
    for number in range(20):
        played = play(env, lambda _, n=number: env.action_space.sample() * (n // 10 + 1) / 2, 60)
        steps = {f: getattr(played, f) for f in ("observations", "actions", "rewards", "infos")}
        episodes.append(sample(number % 10, iteration=number // 10, count=10, **steps))
    terms = cli("compare", save(*episodes), "--json").data["reward_terms"]
    assert {term["series"] for term in terms} == {
        f"info/{key}" for key in episodes[0].infos[1] if key.startswith("reward_")
    }


@pytest.mark.parametrize("paired", [True, False])
def test_noise_is_seldom_reported_and_a_planted_change_comes_first(paired):
    assert error_rates.share_reporting(error_rates.on_statistics, 200, paired) <= 0.05
    assert error_rates.share_finding(error_rates.on_statistics, 40, paired) >= 0.95


def run_with(means, noise=1.0):
    generator = np.random.default_rng(1)
    return [
        sample(i, iteration=n, count=20, rewards=[0, 0, mean + noise * generator.normal()])
        for n, mean in enumerate(means, 1)
        for i in range(20)
    ]


def test_dip_takes_the_largest_fall_from_an_earlier_best(cli, save):
    path = save(*run_with([0, 20, 12, 30, 24, np.nan, 18, 40]))
    data = cli("compare", path, "--dip", "--json").data
    assert (data["a"]["iteration"], data["b"]["iteration"]) == (4, 7)
    assert (data["dip"]["within_noise"], data["dip"]["num_not_finite"]) == (False, 1)
    data = cli("compare", path, "--dip", "--iteration", "1-4", "--json").data
    assert (data["a"]["iteration"], data["b"]["iteration"]) == (2, 3)
    assert "never fell" in cli("compare", save(*run_with([0, 10, 20])), "--dip").out


def test_the_largest_of_many_chance_falls_is_within_noise(cli, save, experiment):
    path = save(*run_with([0] * 40))
    data = cli("compare", path, "--dip", "--json").data
    assert data["interval_over_episodes"][1] < 0
    assert (data["dip"]["within_noise"], data["changes"]) == (True, None)
    assert "within noise" in cli("compare", path, "--dip").out
    assert "--trial with one of a, b" in cli("compare", experiment, "--dip", status=2).err


@pytest.mark.parametrize("paired", [True, False])
def test_level_curves_seldom_have_a_clear_dip(paired):
    assert error_rates.share_of_dips(300, paired, depth=0) <= 0.05
    assert error_rates.share_of_dips(50, paired, depth=2) >= 0.95
