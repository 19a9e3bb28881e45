"""The result of a handover, as text and as JSON."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal

from rllib_tools.analysis import text
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.evaluation.checkpoints.handover.search import even_steps
from rllib_tools.support.arguments import listing

# The outcome of a branch of an exception, or of a non-finite value, is whether it has none.
NO_INCIDENT = "no incident"


@dataclass(frozen=True)
class Branch:
    """The episode in which the checkpoint took over at one step.

    Attributes:
        outcome: Its value of the metric. NaN if it has none, or if it is an incident.
        incident: What went wrong in it, if the env raised or gave a value that is not finite.
    """

    step: int
    outcome: float
    episode_id: str
    incident: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Handover:
    """The step at which an episode was lost, if there is one. Printing it gives the CLI's text.

    Attributes:
        checkpoint: The name of the checkpoint or policy that took over.
        metric: The metric of the outcomes. None if an outcome is 1 without an incident, else 0.
        recorded: The original episode. Its `step` is the end, where nothing is left to take over.
        last_good_step: The last step from which the checkpoint did better. None if no step decides.
        exceptions: Earlier steps from which the checkpoint did badly all the same.
        recorded_action, checkpoints_action: The two actions at the last good step.
        player: The agent or module that is judged, if one was named.
        is_another_env: Whether the user gave a different env or config than the episode had.
        path: The folder of the branches.
        commands: Commands that show the branches. The first overlays the episode with the last good
            branch, or else with the branch from step 0.
    """

    checkpoint: str
    metric: Metric | None
    recorded: Branch
    branches: tuple[Branch, ...]
    last_good_step: int | None
    exceptions: tuple[int, ...]
    recorded_action: str | None
    checkpoints_action: str | None
    player: str | None
    is_multi_agent: bool
    is_another_env: bool
    path: str
    commands: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `handover --json` prints."""
        data = dataclasses.asdict(self)
        data["metric"] = {
            "name": self.metric.text if self.metric else NO_INCIDENT,
            "lower_is_better": bool(self.metric and self.metric.lower_is_better),
        }
        return {key: list(v) if isinstance(v, tuple) else v for key, v in data.items()}

    def __repr__(self) -> str:
        opening, *rest = self.sentences()
        lines = [opening, self._chart(), *rest, ""]
        lines.append(f"The branches are in {text.cell(self.path)}. To lay one over the episode:")
        return "\n".join([*lines, *(f"  {text.cell(command)}" for command in self.commands)])

    def sentences(self) -> list[str]:
        """The answer in words, without the chart and the commands."""
        lines = [self._opening(), *self._finding()]
        crashed = [each.step for each in self.branches if each.incident]
        if crashed and self.metric is not None:
            lines.append(f"The env crashed in the branches from step {listing(crashed, 6)}.")
        if self.is_multi_agent:
            lines.append(self._who_played())
        if self.is_another_env:
            lines.append("The env or its config is not the episode's, which may matter later on.")
        return lines

    @property
    def _name(self) -> str:
        return f"`{text.cell(self.checkpoint)}`"

    @property
    def _kind(self) -> Literal["incident", "success", "number"]:
        if self.metric is None:
            return "incident"
        outcomes = {each.outcome for each in (self.recorded, *self.branches) if not each.incident}
        is_success = self.metric == Metric("success") and outcomes <= {0, 1}
        return "success" if is_success else "number"

    @property
    def _is_all_the_same(self) -> bool:
        return len({_shown(each) for each in (*self.branches, self.recorded)}) == 1

    def _opening(self) -> str:
        recorded, first = self.recorded, self.branches[0]
        if self._kind == "incident":
            then = "runs into one too" if first.incident else "avoids that"
            return (
                f"The episode is an incident: {text.cell(recorded.incident)}. From the same start, "
                f"{self._name} {then}."
            )
        if self._kind == "success":
            went = "succeeded" if recorded.outcome == 1 else "failed"
            goes = "succeeds" if first.outcome == 1 else "fails"
            return f"The episode {went}. {self._name} {goes} from the same start."
        assert self.metric is not None
        return (
            f"The episode's {text.cell(self.metric.text)} is {_shown(recorded)}. From the same "
            f"start, {self._name} gets {_shown(first)}."
        )

    def _chart(self) -> str:
        outcomes = [each.outcome for each in (*self._even_branches(), self.recorded)]
        blocks = text.sparkline(outcomes)
        if self._is_all_the_same:
            blocks = "▁" * len(outcomes)  # or rounding would be drawn at full height
        if self._kind != "number":
            blocks = "".join("█" if outcome == 1 else "▁" for outcome in outcomes)
        return f"Taking over at step   0 {blocks} {self.recorded.step}"

    def _even_branches(self) -> list[Branch]:
        steps = even_steps(self.recorded.step)
        return [each for each in self.branches if each.step in steps]

    def _finding(self) -> list[str]:
        step = self.last_good_step
        if step is None:
            return self._no_step()
        later = "or any later one that was tried"
        if self._kind == "number":
            good = [e for e in self.branches if e.step <= step and e.step not in self.exceptions]
            bad = [each for each in (*self.branches, self.recorded) if each.step > step]
            line = (
                f"{self._name} still gets {_span(good)} from step {step} and those before it, and "
                f"{_span(bad)} from step {step + 1} {later}."
            )
        else:
            does = "succeeds" if self._kind == "success" else "avoids it"
            line = (
                f"{self._name} still {does} from step {step}, and not from step {step + 1} {later}."
            )
        lines = [line]
        if self.exceptions:
            lines.append(f"Of the earlier steps, it fell short from {listing(self.exceptions)}.")
        lines.append(
            f"At step {step} the episode took action {self.recorded_action}. {self._name} would "
            f"take {self.checkpoints_action}."
        )
        return lines

    def _no_step(self) -> list[str]:
        if self._is_all_the_same:
            return ["No single step decides: the outcome is the same from each that was tried."]
        outcomes = ", ".join(f"{each.step}: {_shown(each)}" for each in self._even_branches())
        return [
            "No single step decides: at none do the outcomes fall from one level to another.",
            f"By step, they are {outcomes}.",
        ]

    def _who_played(self) -> str:
        if self.player is None:
            return "All agents were handed over. To judge one side, add --agent or --module."
        player = text.cell(self.player)
        whose = f"The outcome is that of {player}."
        if self.metric is None or self.metric.text != "return":
            whose = (
                f"Only `return` is that of {player}. Any other name is about all agents, unless it "
                "has one in it, as info/AGENT/collision does."
            )
        return f"{whose} The other agents were played by {self._name} too."


def _shown(branch: Branch) -> str:
    if branch.incident and math.isnan(branch.outcome):
        return "a crash"
    return text.cell(branch.outcome)


def _span(branches: list[Branch]) -> str:
    """The lowest and the highest outcome, and whether some have none."""
    numbers = [each.outcome for each in branches if not math.isnan(each.outcome)]
    ends = dict.fromkeys(text.cell(end(numbers)) for end in (min, max) if numbers)
    without = dict.fromkeys(_shown(each) for each in branches if math.isnan(each.outcome))
    return " or ".join(filter(None, [" to ".join(ends), *without]))
