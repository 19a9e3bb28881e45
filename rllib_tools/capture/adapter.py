"""The base class of the adapters, which connect the tap to each kind of vector env."""

from collections.abc import Callable
from typing import Any, TypeVar

from rllib_tools.capture.slot import Slot
from rllib_tools.compat.patches import VectorCalls, route_vector_calls
from rllib_tools.compat.types import Vector

T = TypeVar("T")


class Adapter:
    """Feeds the slots from one vector env, whose `reset` and `step` it takes over."""

    # Whether a sub-env can start another episode of an evaluation while the others play on.
    refills = True

    def __init__(self, outer: Vector, slots: list[Slot]) -> None:
        self.outer = outer  # the runner's vector env, wrappers included
        self.slots = slots
        self.driving = False  # whether a call of that vector env is under way
        self.failure: Exception | None = None  # the latest exception that came out of it
        self._originals = route_vector_calls(outer, VectorCalls(self.reset, self.step))

    def remove(self) -> None:
        route_vector_calls(self.outer, self._originals)
        for slot in self.slots:  # a logged traceback can keep the old env alive
            slot.recording = slot.detector = None

    def reset(self, **kwargs: Any) -> tuple[Any, Any]:
        return self._drive(lambda: self._originals.reset(**kwargs))

    def step(self, actions: Any) -> tuple[Any, ...]:
        return self._drive(lambda: self._originals.step(actions))

    def _drive(self, call: Callable[[], T]) -> T:
        self.before_call()
        self.driving = True
        try:
            return call()
        except Exception as error:
            self.failure = error
            raise
        finally:
            self.driving = False

    def before_call(self) -> None:
        """Runs before each `reset` and `step` of the vector env."""
