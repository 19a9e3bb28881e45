"""Checks the runs of the zoo, and counts what was named and what was a false alarm."""

import json
import statistics

from benchmarks.zoo.training import DONE, zoo_folder
from rllib_tools import check
from rllib_tools.analysis.checks.checking import NothingToCheckError


def findings_of(folder):
    """Each finding's check and level, gravest first."""
    try:
        return [(each.check, each.level) for each in check(folder).findings]
    except NothingToCheckError:
        return []


def _runs(part):
    return sorted(path.parent for path in (zoo_folder() / part).glob(f"*/{DONE}"))


def _shown(findings):
    return ", ".join(name.upper() if level == "problem" else name for name, level in findings)


def score(part, form):
    """Prints a line for each run of a half, and the totals. Problems are in capitals.

    Args:
        form: "watched" for what `watch` recorded, or "plain" for Tune's two files alone.
    """
    print(f"\n{part}, {form}")
    named, sound = [], []
    for run in _runs(part):
        findings, fault = findings_of(run / form), run.name.partition("-")[0]
        summary = json.loads((run / DONE).read_text())
        returns = [f"{each:.3g}" for each in summary["first_return"] + summary["last_return"]]
        if fault == "sound":
            sound.append([level for _, level in findings])
            verdict = "ALARM" if "problem" in sound[-1] else "quiet"
        else:
            named.append(fault in [name for name, _ in findings[:3]])
            verdict = "named" if named[-1] else "MISSED"
        print(f"  {run.name:38} {' to '.join(returns):22} {verdict:7} {_shown(findings)}")
    print(f"  Faults among the first three findings: {sum(named)} of {len(named)}")
    if sound:
        notes = [levels.count("note") for levels in sound]
        print(f"  Sound runs with a problem: {sum('problem' in s for s in sound)} of {len(sound)}")
        print(f"  Notes in a sound run: median {statistics.median(notes):g}, most {max(notes)}")


def score_advice():
    """Prints whether each problem is there in a faulty run, and gone once its advice is taken."""
    print("\nadvice")
    faulty = _runs("tuning") + _runs("held_out") + _runs("reseeded")
    for run in _runs("advice"):
        own = [each for each in faulty if each.name.startswith(f"{run.name}-")]
        had = {e.name for e in own if (run.name, "problem") in findings_of(e / "watched")}
        after = findings_of(run / "watched")
        verdict = "STAYS" if run.name in dict(after) else "gone"
        before = ", ".join(sorted(had))
        print(f"  {run.name:22} {verdict:6} problem in: {before}; now: {_shown(after)}")
