"""Decides whether B is worse than A, for `compare --fail-if-worse`."""

from dataclasses import dataclass
from typing import Any, Literal

from rllib_tools.analysis import text

# With fewer, a bootstrap interval is far too narrow to go by.
MIN_COUNT = 10
# With any of these, a difference in return says nothing about the weights.
_UNFAIR = ("env", "explore", "missing")


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["not worse", "worse", "cannot tell"]
    reason: str

    @property
    def exit_status(self) -> int:
        return ("not worse", "worse", "cannot tell").index(self.outcome)


def judge(comparison: dict[str, Any], margin: float) -> Verdict:
    for difference in comparison["setup_differences"]:
        if difference["kind"] in _UNFAIR:
            return Verdict("cannot tell", difference["text"])
    over_runs = comparison["over_runs"]
    units, fix = ("runs", "Train more.") if over_runs else ("episodes", "Evaluate more.")
    count = min(comparison[side][units] for side in "ab")
    if count < MIN_COUNT:
        reason = f"It takes {MIN_COUNT} {units} a side, and there are {count}. {fix}"
        return Verdict("cannot tell", reason)
    interval = over_runs["interval"] if over_runs else comparison["interval_over_episodes"]
    if interval is None:
        return Verdict("cannot tell", "Some returns are not finite.")
    _, high = interval
    limit = text.cell(0.0 - margin)
    if high < -margin:
        return Verdict("worse", f"The whole interval of B - A lies below {limit}.")
    return Verdict("not worse", f"The interval of B - A does not lie wholly below {limit}.")
