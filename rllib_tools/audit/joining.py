"""Finds, for each row of the learner's batch, the step that a runner noted."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from rllib_tools.audit.samples import Chunk, LearnerSample, ModuleStep, Place, RunnerSample


class Row(NamedTuple):
    """Step `t` of a chunk of the batch, and the runner on which it was taken at `place`."""

    chunk: Chunk
    t: int
    runner: RunnerSample
    place: Place

    @property
    def learnt(self) -> ModuleStep:
        return self.chunk.steps[self.t]

    @property
    def acted(self) -> ModuleStep:
        return self.runner.module_steps[self.place]


def joined(
    runners: list[RunnerSample], learner: LearnerSample, *, is_replay: bool
) -> Iterator[Row]:
    """Yields the rows that both sides have.

    A replay buffer drops the episode's id, so there a row is known by its observation and step.
    """
    homes = {place: runner for runner in runners for place in runner.module_steps}
    traces = {place: runner.module_steps[place].trace for place, runner in homes.items()}
    # Many envs have one start, and reach the same states in their first steps.
    uses = Counter(trace for place, trace in traces.items() if place.step > 2)
    unique = {(trace, p.agent, p.step): p for p, trace in traces.items() if uses[trace] == 1}
    if is_replay and len(unique) < uses.total():
        return  # steps that were not noted would repeat those that were
    for chunk in learner.chunks:
        start: Place | None = chunk.start
        if is_replay:
            start = unique.get((chunk.steps[0].trace, chunk.start.agent, chunk.start.step))
        for t in range(len(chunk.steps)) if start else ():
            assert start is not None
            place = start._replace(step=start.step + t)
            if place in homes:
                yield Row(chunk, t, homes[place], place)
