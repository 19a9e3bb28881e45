"""A run's settings, and its history of training."""

from dataclasses import dataclass, field
from typing import Any

from rllib_tools.runs.iterations import Iterations
from rllib_tools.runs.parameters import Parameters


@dataclass(frozen=True)
class Settings:
    """A run's config, connectors and callbacks.

    Attributes:
        parameters: The config's values by slash path. Empty if they are not known.
        connectors, callbacks: The names of their classes, or None if those were not recorded.
    """

    parameters: Parameters = field(default_factory=dict)
    connectors: list[str] | None = None
    callbacks: list[str] | None = None

    def __or__(self, later: "Settings") -> "Settings":
        """Merges two sources. Values from `later` take precedence."""
        return Settings(
            self.parameters | later.parameters,
            later.connectors or self.connectors,
            later.callbacks or self.callbacks,
        )

    def get(self, name: str, module: str | None = None) -> Any:
        """A setting, as it is for this module. None if it is not known."""
        override = f"algorithm_config_overrides_per_module/{module}/{name}"
        return self.parameters.get(override, self.parameters.get(name))

    def has_callback(self, name: str) -> bool:
        """Whether the run is known to have had a callback of this class."""
        return name in (self.callbacks or str(self.get("callbacks")))

    @property
    def has_own_module(self) -> bool:
        """Whether the user gave a module, which may do anything with its input."""
        return self.get("_rl_module_spec") is not None

    @property
    def has_memory(self) -> bool:
        """Whether the module is one of RLlib's recurrent ones."""
        return any(name.endswith("/use_lstm") and on for name, on in self.parameters.items())


@dataclass(frozen=True)
class History:
    """A run's iterations, settings and final error.

    Attributes:
        settings: As they were at the last iteration.
        error: The last line of the error that ended the run, or None if none did.
        remarks: Notes on damaged files, and on data that is stored elsewhere.
    """

    iterations: Iterations = field(default_factory=Iterations)
    settings: Settings = field(default_factory=Settings)
    error: str | None = None
    remarks: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether there is no data from RLlib, as in a trial that trained something else."""
        has_returns = len(self.iterations.column("episodes/count").values)
        return not (has_returns or self.iterations.modules or self.error)
