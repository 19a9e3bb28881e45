"""The tap on sub-envs in processes of their own: gymnasium's async mode."""

import itertools
from multiprocessing.connection import Connection
from typing import Any, cast

from gymnasium.vector import AsyncVectorEnv
from gymnasium.vector.utils import iterate

from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.slot import Slot
from rllib_tools.compat.patches import replace_pipes
from rllib_tools.compat.types import StepResult


class _TappedPipe:
    """The pipe to one sub-env. Infos pass here before the vector env retypes them."""

    def __init__(self, pipe: Connection, slot: Slot, vector: AsyncVectorEnv) -> None:
        self.pipe = pipe
        self._slot = slot
        self._vector = vector
        self._asked = self._sent = ""
        self._seed: int | None = None
        self._ended = False
        self._info: object = None

    def __getattr__(self, name: str) -> object:
        return getattr(self.pipe, name)

    def send(self, message: tuple[str, Any]) -> None:
        slot = self._slot
        command, data = message
        self._asked = command
        if command == "step" and self._ended:
            # The sub-env would now reset itself, with no way to give it a seed.
            command, data = "reset", {"seed": None, "options": None}
        if command in ("reset", "step") and slot.idle and self._info is not None:
            self._sent = "nothing"
            return
        if command == "reset":
            if slot.assignment is not None:
                data = {**data, "seed": slot.assignment.seed}
            self._seed = data.get("seed")
        elif command == "step":
            slot.before_step(data)
        self._sent = command
        self.pipe.send((command, data))

    def recv(self) -> tuple[object, bool]:
        if self._sent == "nothing":
            return self._as_asked(self._info), True
        result, success = self.pipe.recv()
        if not success or self._sent not in ("reset", "step"):
            return result, success
        self._info = result[-1]
        if self._sent == "reset":
            self._ended = False
            self._slot.begin(self._observation(), self._info, self._seed)
            return self._as_asked(self._info), True
        step = StepResult(*result)
        if self._slot.recording is not None:
            step = self._slot.after_step(step._replace(observation=self._observation()))
        self._ended = bool(step.terminated or step.truncated)
        return step._replace(observation=None), True

    def _as_asked(self, info: object) -> tuple[object, ...]:
        # Observations go by shared memory, where an idle sub-env's last one stays.
        return (None, info) if self._asked == "reset" else (None, 0.0, False, False, info)

    def _observation(self) -> object:
        every = iterate(self._vector.observation_space, self._vector.observations)
        return next(itertools.islice(every, self._slot.index, None))


class SubprocessAdapter(Adapter):
    def attach(self) -> None:
        self._vector = vector = cast(AsyncVectorEnv, self.outer.unwrapped)
        replace_pipes(vector, lambda i, pipe: _TappedPipe(pipe, self.slots[i], vector))

    def detach(self) -> None:
        replace_pipes(self._vector, lambda _, tapped: tapped.pipe)
