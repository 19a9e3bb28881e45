"""The tap on sub-envs in processes of their own: gymnasium's async mode."""

import itertools
from typing import Any

from gymnasium.vector.utils import iterate

from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.slot import Slot


class _TappedPipe:
    """The pipe to one sub-env. Infos pass here before the vector env retypes them."""

    def __init__(self, pipe: Any, slot: Slot, vector: Any) -> None:
        self.pipe = pipe
        self._slot = slot
        self._vector = vector
        self._asked = self._sent = ""
        self._seed: int | None = None
        self._ended = False
        self._info: Any = None

    def __getattr__(self, name: str) -> Any:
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
            if slot.ticket is not None:
                data = {**data, "seed": slot.ticket.seed}
            self._seed = data.get("seed")
        elif command == "step":
            slot.before_step(data)
        self._sent = command
        self.pipe.send((command, data))

    def recv(self) -> tuple[Any, bool]:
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
        if self._slot.recording is not None:
            result = (None, *self._slot.after_step((self._observation(), *result[1:]))[1:])
        self._ended = bool(result[2] or result[3])
        return result, True

    def _as_asked(self, info: Any) -> tuple[Any, ...]:
        # Observations go by shared memory, where an idle sub-env's last one stays.
        return (None, info) if self._asked == "reset" else (None, 0.0, False, False, info)

    def _observation(self) -> Any:
        every = iterate(self._vector.observation_space, self._vector.observations)
        return next(itertools.islice(every, self._slot.index, None))


class SubprocessAdapter(Adapter):
    def attach(self) -> None:
        vector = self.outer.unwrapped
        pairs = zip(vector.parent_pipes, self.slots, strict=True)
        vector.parent_pipes = [_TappedPipe(pipe, slot, vector) for pipe, slot in pairs]

    def detach(self) -> None:
        vector = self.outer.unwrapped
        vector.parent_pipes = [tapped and tapped.pipe for tapped in vector.parent_pipes]
