"""The process in which the experiments run: `python -m` this, with the folder of its task."""

import faulthandler
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.env_checker import check_env

from rllib_tools.analysis.probes import acting, baselines, repeating, responding, rewarding
from rllib_tools.analysis.probes.bench import (
    Bench,
    MisfitError,
    OneInstanceError,
    OutOfTimeError,
    Play,
    in_a_fork,
)
from rllib_tools.analysis.probes.reporting import Report
from rllib_tools.analysis.replay import env_keys
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.output.folder import Folder
from rllib_tools.support import envs

# The files in the folder of a task.
TASK, JOURNAL, PLACE, TRACE = "task.pkl", "journal.jsonl", "place", "trace.txt"


class Experiment(NamedTuple):
    """`share` is its weight in the division of the time that is left."""

    doing: str
    run: Callable[[Bench, Report], None]
    share: float


def _ask_gymnasium(bench: Bench, report: Report) -> None:
    if not bench.is_multi_agent:
        bench.allow(60)
        try:
            check_env(bench.env, skip_render_check=True, skip_close_check=True)
        except Exception as error:
            report.say("gymnasium", error=f"{type(error).__name__}: {error}"[:300])
        report.say("gymnasium")


# Those that need a second instance come last, since building it may spoil the first.
EXPERIMENTS = (
    Experiment("playing at random", baselines.play_random, 3),
    Experiment("playing constant actions", baselines.play_constants, 2),
    Experiment("changing the action of one step", responding.change_one_step, 1),
    Experiment("changing each part of the action", acting.change_each_part, 3),
    Experiment("explaining the reward", rewarding.explain_the_reward, 1),
    Experiment("searching for rare events", baselines.search_for_rare_events, 1),
    Experiment("running Gymnasium's checker", _ask_gymnasium, 0),
    Experiment("varying the seed", repeating.vary_the_seed, 2),
    Experiment("repeating an episode after others", repeating.follow_earlier_episodes, 3),
    Experiment("playing two instances side by side", repeating.play_side_by_side, 1),
)


class Task(NamedTuple):
    """What to probe. After a crash, `first` is the next experiment, and `crash` its episode."""

    name: str
    recipe: Recipe
    new_keys: list[str]  # of the config, which the env must be shown to read
    output: str
    seconds: float
    first: int = 0
    crash: dict[str, Any] | None = None


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    with (folder / JOURNAL).open("a") as journal, (folder / TRACE).open("w") as trace:
        faulthandler.enable(trace, all_threads=False)
        task: Task = pickle.loads((folder / TASK).read_bytes())
        report = Report(Folder.at(task.output), journal, task.recipe)
        try:
            recipe = _resolved(task.recipe)
            # Apart from this process, in which the env may allow only one instance.
            if task.new_keys and (unread := in_a_fork(lambda: _unread(recipe, task.new_keys))):
                raise ValueError(unread)
            place = np.memmap(folder / PLACE, np.int64, "w+", shape=(2,)).view(np.ndarray)
            bench = Bench(task.name, recipe, place, trace)
        except ValueError as error:
            report.say("refusal", error=str(error))
            return
        _run(task, bench, Report(Folder.at(task.output), journal, recipe))
        bench.allow(5)
        bench.env.close()


def _unread(recipe: Recipe, keys: list[str]) -> str:
    try:
        env_keys.refuse_unread([recipe], keys)
    except ValueError as error:
        return str(error)
    return ""


def _resolved(recipe: Recipe) -> Recipe:
    """Only this process imports the env that the user has named."""
    env = envs.resolve(recipe.env) if isinstance(recipe.env, str) else recipe.env
    return Recipe(env, recipe.env_config, recipe.callbacks, recipe.functions)


def _run(task: Task, bench: Bench, report: Report) -> None:
    end = time.monotonic() + task.seconds
    if task.crash is not None:
        play = Play(task.crash["seed"], task.crash["policy"], task.crash["step"] - 1)
        play.action_seed, play.pin = task.crash["action_seed"], task.crash["pin"]
        report.say("before the crash", episodes=[bench.play(play)])
    bench.announce = lambda play: report.say(
        "playing", seed=play.seed, policy=play.policy, action_seed=play.action_seed, pin=play.pin
    )
    for number, experiment in list(enumerate(EXPERIMENTS))[task.first :]:
        report.say("experiment", number=number)
        now, shares = time.monotonic(), sum(each.share for each in EXPERIMENTS[number:])
        # Twice its share, since most experiments leave much of theirs to the others.
        bench.deadline = now + (end - now) * min(1, 2 * experiment.share / shares)
        try:
            experiment.run(bench, report)
        except OutOfTimeError:
            report.say("no time", doing=experiment.doing)
        except MisfitError as error:  # nothing that is measured on such an env would hold
            shown = [error.episode] if error.episode else []
            step = shown[0].length + 1 if shown else 0
            report.say("misfit", episodes=shown, step=step, error=str(error))
            break
        except OneInstanceError as error:
            report.say("one instance", error=str(error)[:300])
        except Exception as error:  # the other experiments are worth having without it
            report.say("failure", doing=experiment.doing, error=f"{error!r:.200}")
        report.say("speed", num_steps=bench.num_steps, seconds=bench.seconds_in_steps)
    report.say("done")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # an env's threads must not keep the process
