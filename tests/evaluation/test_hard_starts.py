"""`export --to jsonl`, and `evaluate` with `--seeds`, `--starts` and `--require`."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, strategies

from rllib_tools import JsonlWriter, RecordIncidents, evaluate_checkpoint, read_episodes
from rllib_tools.analysis.query.commands import format_seeds, parse_seeds
from rllib_tools.episodes.episode import with_fields
from tests.envs import Script, Team
from tests.evaluation.cliff import FATAL, SAFE, by_hand, cliff, save_policy
from tests.helpers import assert_all_recorded, assert_same, by_agent, evaluated, ppo

NO_COLLISION = ["--require", "not info/collision > 0"]


@pytest.fixture
def policies(build, cli):
    algorithm = build(cliff(length=8))
    for name, action in (("safe", SAFE), ("reckless", FATAL)):
        save_policy(algorithm, Path(name).resolve(), action)


def write(folder, episodes):
    with JsonlWriter(folder) as writer:
        for episode in episodes:
            writer.write(episode)
    return writer.path


@given(strategies.sets(strategies.integers(0, 60), min_size=1))
def test_a_list_of_seeds_reads_back(seeds):
    assert parse_seeds(format_seeds(seeds)) == sorted(seeds)


def test_the_seeds_that_are_listed_are_played(saved, cli, log):
    checkpoint = saved(ppo(log=log, mode="eval"))
    log.take()
    cli("evaluate", checkpoint, "--seeds", "17, 3,40-42,3", "-o", "scores")
    episodes = list(read_episodes("scores"))
    assert [episode.seed for episode in episodes] == [17, 3, 40, 41, 42]
    assert_all_recorded(episodes, log.take())
    rows = cli("ls", "scores", "--episodes", "--seed", "3,41-50", "--json").data
    assert [row["seed"] for row in rows] == [3, 41, 42]
    path = evaluate_checkpoint(checkpoint, seeds=range(5, 7)).path
    assert_all_recorded(list(read_episodes(path)), log.take())

    for seeds, message in (("3,", "no seed"), ("9-2", "no seed"), ("0-99999999999", "at most")):
        assert message in cli("evaluate", checkpoint, "--seeds", seeds, status=2).err
    assert "Leave out" in cli("evaluate", checkpoint, "--seeds", 3, "-n", 2, status=2).err
    assert "not both" in cli("evaluate", checkpoint, "--seeds", 3, "--starts", "x", status=2).err
    with pytest.raises(ValueError, match="seeds is empty"):
        evaluate_checkpoint(checkpoint, seeds=[])


@pytest.mark.parametrize("name", ["kept.jsonl", "kept.jsonl.zst"])
def test_exported_episodes_are_whole_and_are_never_overwritten(saved, cli, log, name):
    saved(evaluated(ppo(log=log), episodes=6))
    run, logged = saved.algorithm.logdir, log.take("eval")
    cli("export", run, "--to", "jsonl", "--where", "not success", "-o", name)
    failed = [episode for episode in logged if not episode.infos[-1]["is_success"]]
    assert 0 < len(failed) < 6
    assert_all_recorded(list(read_episodes(name, strict=True)), failed)
    assert f"{len(failed)} of 6" in cli("ls", name).out
    assert "never overwritten" in cli("export", run, "--to", "jsonl", "-o", name, status=2).err
    assert "must end in" in cli("export", run, "--to", "jsonl", "-o", "a.json", status=2).err


@pytest.mark.sample
@pytest.mark.usefixtures("policies")
def test_require_lists_each_episode_that_fails_with_a_command(cli):
    starts = write("hard", [by_hand(seed, 1, length=8) for seed in (5, 9, 5)])
    out = cli("evaluate", "reckless", "--starts", starts, *NO_COLLISION, "-o", "a b", status=1).out
    assert "2 of 2 episodes do not meet `not info/collision > 0`" in out
    listed = re.findall(r"reckless, seed (\d+): rllib-tools (.*)", out)
    assert [seed for seed, _ in listed] == ["5", "9"]
    for seed, command in listed:
        assert cli(*shlex.split(command), "--json").data["seed"] == int(seed)

    # The folder's earlier episodes do not count, and no new one has the key at all.
    out = cli("evaluate", "safe", "--starts", starts, *NO_COLLISION, "-o", "a b").out
    assert "All 2 episodes that were played meet" in out
    misspelt = cli(
        "evaluate", "safe", "--starts", starts, "--require", "not info/colision", status=2
    )
    assert "Did you mean 'info/collision'" in misspelt.err
    without = cli("evaluate", "reckless", *NO_COLLISION, "--fields", "rewards", status=2)
    assert "Add --fields infos" in without.err

    result = evaluate_checkpoint("reckless", starts=starts, require="success")
    assert not result.requirement.is_met
    assert [failure.seed for failure in result.requirement.failures] == [5, 9]
    assert evaluate_checkpoint("safe", starts=starts, require="success").requirement.is_met


@pytest.mark.usefixtures("policies")
def test_another_start_or_none_is_never_a_pass(cli):
    same, other = by_hand(1, 1, length=8), by_hand(2, 1, length=8, offset=3)
    both = write("both", [same, other])
    assert "1 of 2 had another start" in cli("evaluate", "safe", "--starts", both).out
    out = cli("evaluate", "safe", "--starts", both, *NO_COLLISION, status=2).out
    assert "not the recorded one: seed 2." in out
    assert evaluate_checkpoint("safe", starts=both).num_other_starts == 1

    def error(path):
        return cli("evaluate", "safe", "--starts", path, *NO_COLLISION, status=2).err

    assert "No start is usable" in error(write("other", [other]))
    assert "no usable start" in error(write("unseeded", [with_fields(same, seed=None)]))
    Path("empty.jsonl").touch()
    assert "is empty" in error("empty.jsonl")
    Path("torn.jsonl").write_bytes(Path(both).read_bytes()[:-40])
    assert "torn" in error("torn.jsonl")
    blind = write("blind", [with_fields(same, observations=None)])
    assert "1 starts are not confirmed" in cli("evaluate", "safe", "--starts", blind).out


@pytest.mark.usefixtures("policies")
@pytest.mark.filterwarnings("ignore:.*repeats 2 episodes")
def test_starts_that_stand_twice_or_are_only_seeds(cli):
    cli("evaluate", "safe", "--seeds", "3,17", "-o", "scores")
    (path,) = Path("scores").rglob("*.jsonl")
    Path("twice.jsonl").write_bytes(2 * path.read_bytes())
    out = cli("evaluate", "safe", "--starts", "twice.jsonl", "--require", "success").out
    assert "All 2 episodes" in out
    Path("half.jsonl").write_bytes(path.read_bytes().splitlines()[0])
    assert "export --to jsonl" in cli("evaluate", "safe", "--starts", "half.jsonl", status=2).err
    for name, text in (("seeds.txt", "3\n17\n"), ("seeds.json", "[3, 17]"), ("3,17", None)):
        if text:
            Path(name).write_text(text)
        assert "--seeds 3,17" in cli("evaluate", "safe", "--starts", name, status=2).err


@pytest.mark.usefixtures("policies")
def test_each_start_is_played_under_the_condition_that_it_failed_under(cli):
    """Ice does not show in the first observation."""
    cli("evaluate", "safe", "--seeds", "0-1", "--vary", "ice=0,1,2", "-o", "varied")
    cli("export", "varied", "--where", "not success", "--to", "jsonl", "-o", "icy.jsonl")
    out = cli("evaluate", "safe", "--starts", "icy.jsonl", "--require", "success", status=1).out
    assert "4 of 4 episodes do not meet" in out
    assert "safe ice=2, seed 1" in out
    result = evaluate_checkpoint("safe", starts="varied", require="success")
    assert (len(list(read_episodes(result.path))), len(result.requirement.failures)) == (6, 4)

    icy = ["--env-config", '{"ice": 1}']
    cli("evaluate", "safe", "--seeds", "0-1", *icy, "-o", "given")
    evaluate = ["evaluate", "safe", "--starts", "given", "--require", "success"]
    assert "Give the episode's with --env-config" in cli(*evaluate, status=2).err
    assert "another env or config" not in cli(*evaluate, *icy, status=1).out
    assert "2 starts were recorded on another env" in cli(*evaluate, "--env-config", "{}").out

    # Numbers in a recorded config are taken, and text is not.
    with_config = ["--fields", "infos", "--fields", "env_config"]
    cli("evaluate", "safe", "--seeds", 0, *icy, *with_config, "-o", "numbers")
    cli("evaluate", "safe", "--starts", "numbers", "--require", "success", status=1)
    cli("evaluate", "safe", "--seeds", 0, "--vary", "how=quiet", *with_config, "-o", "text")
    assert "--env-config" in cli("evaluate", "safe", "--starts", "text", status=2).err


@pytest.mark.usefixtures("policies")
def test_a_reset_with_another_info_is_pointed_out(cli):
    episode = by_hand(1, 1, length=8)
    path = write("level", [with_fields(episode, infos=[{"level": 3}, *episode.infos[1:]])])
    assert (
        "info is not the recorded one for seed 1" in cli("evaluate", "safe", "--starts", path).out
    )


def test_a_return_of_nan_is_no_pass(saved, cli):
    checkpoint = saved(ppo(Script, infos=[{}] * 3, rewards=[1, 1]))
    nan = ["--env-config", '{"rewards": [1, NaN]}', "-n", 1]
    out = cli("evaluate", checkpoint, *nan, "--require", "not return < 2", status=2).out
    assert "have a return of NaN" in out


@pytest.mark.usefixtures("policies")
@pytest.mark.parametrize("how", ["exit", "exit at once"])
def test_an_env_that_exits_is_no_pass(cli, how):
    exits = ["--env-config", f'{{"how": "{how}"}}']
    error = cli("evaluate", "reckless", *exits, "--require", "length > 0", status=2).err
    assert "called sys.exit(0)" in error


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_does_it_still_collide_where_it_collided_in_training(build, cli, mode):
    config = cliff(length=8).env_runners(num_envs_per_env_runner=2, gym_env_vectorize_mode=mode)
    algorithm = build(RecordIncidents.options(when="info/collision > 0", limit=5).attach(config))
    algorithm.train()
    incidents = list(read_episodes(algorithm.logdir, incidents=True))
    assert sum(episode.seed is None for episode in incidents) >= 3
    cli("export", algorithm.logdir, "--incidents", "--to", "jsonl", "-o", "hard.jsonl")

    reckless = save_policy(algorithm, Path("reckless").resolve(), FATAL)
    cli("evaluate", reckless, "--starts", algorithm.logdir, *NO_COLLISION, status=1)
    safe = save_policy(algorithm, Path("safe").resolve(), SAFE)
    cli("evaluate", safe, "--starts", "hard.jsonl", *NO_COLLISION, "-o", "now")
    for before, now in zip(incidents, read_episodes("now"), strict=True):
        assert_same(now.observations, before.observations)  # they do not depend on the actions
    assert "5 of 5 episodes confirmed" in cli("replay", "now", "--trust").out


def test_the_starts_of_several_agents(saved, cli):
    checkpoint = saved(evaluated(by_agent(ppo(Team)), episodes=2))
    result = evaluate_checkpoint(checkpoint, starts=saved.algorithm.logdir)
    recorded = list(read_episodes(saved.algorithm.logdir))
    assert result.num_other_starts == 0
    assert [e.actions for e in read_episodes(result.path)] == [e.actions for e in recorded]


@pytest.mark.usefixtures("policies")
def test_compare_gives_the_command_that_saves_the_seeds_that_got_worse(cli):
    cli("evaluate", "safe", "reckless", "--seeds", "3,7-9", "-o", "scores")
    out = cli("compare", "scores", "--trial", "safe", "--trial", "reckless").out
    (command,) = re.findall(r"rllib-tools (export .*)", out)
    cli(*shlex.split(command))
    kept = [(episode.label, episode.seed) for episode in read_episodes("worse.jsonl")]
    assert kept == [("reckless", seed) for seed in (3, 7, 8, 9)]
    assert "export" not in cli("compare", "scores", "--trial", "reckless", "--trial", "safe").out
