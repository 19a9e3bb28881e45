"""Gathers the evidence of an env, by experiments on it."""

from collections.abc import Sequence

from rllib_tools.analysis import text
from rllib_tools.analysis.checks.evidence.run import Evidence, Stored
from rllib_tools.analysis.probes.probing import probe
from rllib_tools.analysis.probes.reporting import EVIDENCE
from rllib_tools.analysis.probes.worker import Task
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.statistics import Estimate
from rllib_tools.analysis.text import count
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.output.answer_files import Experiments, write_answer
from rllib_tools.output.folder import Folder
from rllib_tools.runs.settings import Measurement, Settings
from rllib_tools.support.arguments import listing
from rllib_tools.support.grouping import grouped
from rllib_tools.support.paths import Place, locate
from rllib_tools.support.policies import RANDOM

# The checks that go by experiments, and those that hold for any policy's episodes.
OF_ANY_ENV = (
    *("not_finite", "env_raised", "outside_space", "agents_contract", "gymnasium_checker"),
    *("state_leaks", "same_episodes", "action_without_effect", "observation_late", "quitting_pays"),
)
# A run's own episodes tell more about these.
BEFORE_TRAINING = (
    *("constant_reward", "constant_observation", "observation_scale", "dominant_reward_term"),
    *("time_limit_terminates", "no_episode_ends", "mask_ignored"),
)


def evidence_of_env(task: Task, trial: str, settings: Settings, only: tuple[str, ...]) -> Evidence:
    """Runs the experiments. Their episodes stay in `task.output`, for the findings' commands."""
    experiments = Experiments(task.name, only, probe(task))
    write_answer(Folder.at(task.output), experiments)
    evidence = evidence_in(task.output, experiments)
    evidence.trial, evidence.settings = trial, settings
    evidence.remarks += [f"The episodes are in {task.output}"] * bool(evidence.entries)
    return evidence


def evidence_in(path: str | Place, experiments: Experiments) -> Evidence:
    """The evidence of the folder that these experiments wrote."""
    folder, (name, only, probes) = Folder(*locate(path)), experiments
    evidence = Evidence(trial=name, settings=Settings(), probes=probes, only=only)
    if (folder / "episodes").files():
        index = Episodes(path)
        sampled = {e for each in probes if each.get("is_sampled") for e in each["episodes"]}
        entries = [e for e in index.stored if EVIDENCE not in e.label or e.episode_id in sampled]
        evidence.evaluated = Stored(index, entries)
        evidence.remarks += _scores(entries)
    if (folder / "incidents").files():
        index = Episodes(path, incidents=True)
        evidence.kept = Stored(index, index.stored)
    evidence.remarks += _on_the_experiments(probes)
    if evidence.probed("misfit"):
        evidence.only = ("outside_space",)
        evidence.remarks = ["The env's other checks have to wait until that is fixed."]
    return evidence


def baselines_in(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """The finished episodes of the random policy, and of the constant one that scores most."""
    finished = [each for each in entries if each.label == each.baseline and each.ending != "cut"]
    by_policy = grouped(finished, lambda entry: str(entry.baseline))
    constants = [name for name in by_policy if name != RANDOM]
    constants.sort(key=lambda name: -_estimate(by_policy[name]).mean)
    return {name: by_policy[name] for name in [RANDOM, *constants[:1]] if name in by_policy}


def _estimate(entries: list[Entry]) -> Estimate:
    return Estimate.of([each.episode_return for each in entries])


def _scores(entries: list[Entry]) -> list[str]:
    lines = []
    for name, own in baselines_in(entries).items():
        who = "The random policy" if name == RANDOM else f"The best constant policy, {name},"
        estimate = _estimate(own)
        interval = " to ".join(map(text.brief, estimate.interval or ()))
        num_cut = sum(each.label == name for each in entries) - len(own)
        without = f", without {num_cut} that did not end" if num_cut else ""
        lines.append(
            f"{who} scores {text.brief(estimate.mean)}{f' ({interval})' if interval else ''} in "
            f"{count(len(own), 'episode')}{without}."
        )
    return lines


def _on_the_experiments(probes: list[Measurement]) -> list[str]:
    by_kind, lines = grouped(probes, lambda each: each["about"]), []
    speed = by_kind.get("speed", [{}])[-1]
    if speed.get("seconds"):
        rate = float(f"{speed['num_steps'] / speed['seconds']:.2g}")
        lines.append(f"The env takes about {rate:,.10g} steps a second, without its resets.")
    if masked := [each["policy"] for each in by_kind.get("forbidden", [])]:
        lines.append(f"The mask does not always allow {listing(masked, 8)}, which got no score.")
    if undone := [each["doing"] for each in by_kind.get("no time", [])]:
        lines.append(f"There was no time to finish {listing(undone, 10)}. Raise --seconds.")
    return lines + [
        f"{e['doing'].capitalize()} failed: {e['error']}" for e in by_kind.get("failure", [])
    ]
