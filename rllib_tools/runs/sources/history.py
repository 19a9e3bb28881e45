"""What a source gives of a run's training."""

from dataclasses import dataclass, field

from rllib_tools.runs.iterations import Iterations
from rllib_tools.runs.settings import Settings


@dataclass(frozen=True)
class History:
    """How training went.

    Attributes:
        settings: As they were at the last iteration.
        error: The last line of the error that ended the run, or None if none did.
        remarks: What is wrong with the files, or is to be found elsewhere.
    """

    iterations: Iterations = field(default_factory=Iterations)
    settings: Settings = field(default_factory=Settings)
    error: str | None = None
    remarks: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing of RLlib's, as in a trial that trained something else."""
        has_returns = len(self.iterations.column("episodes/count").values)
        return not (has_returns or self.iterations.modules or self.error)
