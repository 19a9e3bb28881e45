"""The run ended with an error."""

import re
import shlex
from collections.abc import Iterator

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Pointer

# After the checks that can name the cause of such an error.
RANK = 25


def check(evidence: Evidence) -> Iterator[Finding]:
    """Trials whose errors differ only in their numbers share one finding."""
    if evidence.error is None:
        return
    last = int(evidence.iterations.numbers[-1]) if len(evidence.iterations) else None
    when = "Before its first result" if last is None else f"After iteration {last}"
    trial = next((each for each in evidence.folders if each.exists("error.txt")), None)
    yield Finding(
        level="problem",
        subject=re.sub(r"\d+", "", evidence.error),
        text="The run died of an error.",
        measured=f"{when}: {evidence.error}",
        advice="Fix that error, and resume from the latest checkpoint.",
        figures={"error": evidence.error, "last_iteration": last},
        evidence=Pointer(trial=evidence.trial, iteration=last),
        command=shlex.join(["cat", str(trial / "error.txt")]) if trial else "",
    )
