"""A run's hyperparameters, connectors and callbacks."""

import json
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis.checks.result import Unknown
from rllib_tools.episodes.parameters import Parameters, parameters_of, parts_file
from rllib_tools.output.folder import Folder


@dataclass(frozen=True)
class Settings:
    """What a run was set up with.

    Attributes:
        parameters: The config's values by slash path. Empty if they are not known.
        connectors, callbacks: The names of their classes, or None if those were not recorded.
    """

    parameters: Parameters
    connectors: list[str] | None = None
    callbacks: list[str] | None = None

    def get(self, name: str, module: str | None = None) -> Any:
        """A setting, as it is for this module. None if it is not known."""
        override = f"algorithm_config_overrides_per_module/{module}/{name}"
        return self.parameters.get(override, self.parameters.get(name))

    def number(self, name: str, module: str | None = None) -> float:
        """A setting that a check cannot do without."""
        try:
            return float(self.get(name, module))
        except (TypeError, ValueError):
            reason = f"The run's {name} is not known. watch(config) records it at an evaluation."
            raise Unknown(reason) from None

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

    @property
    def is_of_old_api_stack(self) -> bool:
        """Whether the config turns the new API stack off."""
        names = ("enable_env_runner_and_connector_v2", "_enable_new_api_stack")
        flags = [self.get(name) for name in names if isinstance(self.get(name), bool)]
        return bool(flags) and not flags[0]


def read_parameters(folder: Folder, name: str | None, remarks: list[str]) -> Parameters:
    """The config in a JSON file, if there is one. A file that holds none gets a remark."""
    if name is None or not folder.exists(name):
        return {}
    try:
        return parameters_of(json.loads(folder.read(name)))
    except (ValueError, AttributeError) as error:
        remarks.append(f"{folder / name} holds no config, and is passed over: {error}.")
        return {}


def read_settings(parameters: Parameters, folder: Folder, run_id: str | None) -> Settings:
    """The settings, with the connectors and callbacks that the run has listed in its folder."""
    name = parts_file(run_id)
    if name is None or not folder.exists(name):
        return Settings(parameters)
    lines = [line.partition(" ") for line in folder.read(name).decode().splitlines()]
    connectors = [name for kind, _, name in lines if kind == "connector"]
    callbacks = [name for kind, _, name in lines if kind == "callback"]
    return Settings(parameters, connectors or None, callbacks)
