"""The tap on sub-envs in processes of their own: gymnasium's async mode."""

import itertools
from multiprocessing.connection import Connection
from typing import Any, cast

from gymnasium.vector import AsyncVectorEnv
from gymnasium.vector.utils import iterate

from rllib_tools.capture.adapter import Adapter
from rllib_tools.capture.slot import Slot
from rllib_tools.compat.patches import replace_error_queue, replace_pipes
from rllib_tools.compat.types import Vector
from rllib_tools.episodes.generators import RngState, rng_state_of
from rllib_tools.episodes.incidents import PROCESS_DIED
from rllib_tools.episodes.recording import StepResult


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
        self._is_atari: bool | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self.pipe, name)

    def send(self, message: tuple[str, Any]) -> None:
        """Sends the vector env's command, with an assignment's seed. An idle sub-env gets none."""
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
            slot.before_reset(self._seed, self._read_rng)
        elif command == "step":
            slot.before_step(data)
        self._sent = command
        self.pipe.send((command, data))

    def recv(self) -> tuple[object, bool]:
        if self._sent == "nothing":
            return self._as_asked(self._info), True
        try:
            result, success = self.pipe.recv()
        except (EOFError, ConnectionError) as error:
            if self._sent in ("reset", "step"):
                self._slot.fail(error, PROCESS_DIED)
            raise
        if not success or self._sent not in ("reset", "step"):
            return result, success
        self._info = result[-1]
        if self._sent == "reset":
            self._ended = False
            self._slot.begin(self._observation(), self._info, self._seed)
            return self._as_asked(self._info), True
        step = StepResult(*result)
        if self._slot.recording is not None or self._slot.detector is not None:
            step = self._slot.after_step(step._replace(observation=self._observation()))
        self._ended = bool(step.terminated or step.truncated)
        return step._replace(observation=None), True

    def _read_rng(self) -> RngState:
        def call(name: str, *args: object, **kwargs: object) -> Any:
            self.pipe.send(("_call", (name, args, kwargs)))
            return self.pipe.recv()[0]

        if self._is_atari is None:  # asking for an attribute that it lacks would end the process
            self._is_atari = all(call("has_wrapper_attr", name) for name in ("ale", "clone_state"))
        ale_state = call("clone_state", include_rng=True) if self._is_atari else None
        return rng_state_of(call("np_random"), ale_state)

    def _as_asked(self, info: object) -> tuple[object, ...]:
        # Observations go by shared memory, where an idle sub-env's last one stays.
        return (None, info) if self._asked == "reset" else (None, 0.0, False, False, info)

    def _observation(self) -> object:
        every = iterate(self._vector.observation_space, self._vector.observations)
        return next(itertools.islice(every, self._slot.index, None))


class _TappedErrors:
    """The queue on which a sub-env's process puts its exception before it ends."""

    def __init__(self, queue: Any, adapter: Adapter) -> None:
        self.queue = queue
        self._adapter = adapter

    def __getattr__(self, name: str) -> object:
        return getattr(self.queue, name)

    def get(self) -> object:
        index, _, error, trace = failure = self.queue.get()
        if self._adapter.driving:
            self._adapter.slots[index].fail(error, trace)
        return failure


class SubprocessAdapter(Adapter):
    """The adapter for `AsyncVectorEnv`. It taps the pipes to the sub-envs' processes."""

    def __init__(self, outer: Vector, slots: list[Slot]) -> None:
        super().__init__(outer, slots)
        self._vector = vector = cast(AsyncVectorEnv, self.outer.unwrapped)
        replace_pipes(vector, lambda i, pipe: _TappedPipe(pipe, self.slots[i], vector))
        replace_error_queue(vector, lambda queue: _TappedErrors(queue, self))

    def remove(self) -> None:
        super().remove()
        replace_pipes(self._vector, lambda _, tapped: tapped.pipe)
        replace_error_queue(self._vector, lambda tapped: tapped.queue)
