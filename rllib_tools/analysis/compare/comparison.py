"""Compares two sides, paired where they can be. Differences are B less A."""

import dataclasses
from typing import Any

import numpy as np

from rllib_tools.analysis import statistics
from rllib_tools.analysis.compare import explanation
from rllib_tools.analysis.compare.dip import dip_in
from rllib_tools.analysis.compare.setups import setup_differences, starts_differ
from rllib_tools.analysis.compare.sides import Samples, Side, refuse_incidents
from rllib_tools.analysis.difference import parting
from rllib_tools.analysis.query.picking import Episodes, score
from rllib_tools.analysis.tables.groups import MIN_RUNS
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.support.checks import listing

Comparison = dict[str, Any]


def compare(a: Side, b: Side, selection: Selection, *, explain: bool = True) -> Comparison:
    samples = Samples.of(a, b)
    before, after = (
        [statistics.mean([entry.episode_return for entry in unit]) for unit in units]
        for units in (samples.a, samples.b)
    )
    interval = statistics.TwoSamples(np.array(before), np.array(after), samples.paired).bounds()
    pairs, num_other_starts = _pairs(a, b, samples)
    setups = setup_differences(_summaries(a), _summaries(b), num_other_starts)
    counts = [sum(map(len, units)) for units in (samples.a, samples.b)]
    return {
        **{
            name: {
                "name": side.name(with_path=a.episodes is not b.episodes),
                "trial": side.group.name,
                "iteration": side.iteration,
                "episodes": count,
                "runs": len(own) if samples.over_runs else 1,
                "return_mean": statistics.mean(own),
            }
            for name, side, own, count in zip("ab", (a, b), (before, after), counts, strict=True)
        },
        "player": a.episodes.player and str(a.episodes.player),
        "setup_differences": list(map(dataclasses.asdict, setups)),
        "paired": samples.paired,
        "num_left_out": len(a.entries) + len(b.entries) - sum(counts),
        "difference": statistics.mean(after) - statistics.mean(before),
        "interval_over_episodes": None if samples.over_runs else interval,
        "over_runs": _over_runs(before, after, interval) if samples.over_runs else None,
        "dip": None,
        **(explanation.explain(a, b, samples, selection) if explain else explanation.NOTHING),
        "worse_seeds": [row["seed"] for row in pairs if row["worse"]],
        "pairs": pairs,
    }


def compare_at_dip(
    episodes: Episodes, entries: list[Entry], selection: Selection
) -> Comparison | None:
    """None if the return never fell."""
    refuse_incidents(episodes)
    found = episodes.evaluations(entries)
    if len(trials := dict.fromkeys(trial for trial, _ in found)) > 1:
        raise ValueError(f"--dip is of one trial. Add --trial with one of {listing(trials, 10)}.")
    evaluations = list(found.values())
    if (dip := dip_in(evaluations)) is None:
        return None
    a, b = (Side.of_evaluation(episodes, evaluations[i]) for i in (dip.best, dip.low))
    # These two were picked for their luck, which all that goes with the return would share.
    result = compare(a, b, selection, explain=dip.is_clear)
    facts = {
        "fall": dip.fall,
        "p_value": dip.p_value,
        "within_noise": None if dip.p_value is None else not dip.is_clear,
        "num_evaluations": dip.num_evaluations,
        "num_not_finite": len(evaluations) - dip.num_evaluations,
    }
    return {**result, "dip": facts}


def _over_runs(
    before: list[float], after: list[float], interval: statistics.Interval
) -> dict[str, Any]:
    probability, bounds = statistics.probability_of_beating(after, before)
    return {
        "interval": interval,
        "probability_b_beats_a": probability,
        "probability_interval": bounds,
        "too_few": min(len(before), len(after)) < MIN_RUNS,
    }


def _summaries(side: Side) -> list[Episode]:
    if not (summaries := list(side.episodes.load(side.entries, parts=SUMMARY))):
        raise ValueError("One side has no episode that can be read.")
    return summaries


def _pairs(a: Side, b: Side, samples: Samples) -> tuple[list[dict[str, Any]], int]:
    """Also returns how many seeds gave another first observation."""
    if samples.over_runs or not samples.paired:
        return [], 0
    rows, num_other_starts = [], 0
    pairs = list(zip(samples.a, samples.b, strict=True))
    for (one,), (other,) in a.episodes.track(pairs, "Pairing episodes"):
        episodes = a.episodes.load_one(one), b.episodes.load_one(other)
        parted = parting(*episodes)
        num_other_starts += starts_differ(*episodes)
        rows.append(
            {
                "seed": one.seed,
                "return_a": one.episode_return,
                "return_b": other.episode_return,
                "difference": other.episode_return - one.episode_return,
                "worse": score(other) < score(one),
                "has_actions": all(episode.actions is not None for episode in episodes),
                "parts_at_step": parted and parted.step,
                "parts_in": parted and parted.field,
            }
        )
    return rows, num_other_starts
