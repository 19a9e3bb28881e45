"""What the tap does to a vector env of any kind."""

from collections.abc import Callable
from typing import Any

from rllib_tools.capture.slot import Slot


class Adapter:
    """Feeds the slots from one vector env, whose `reset` and `step` it takes over.

    Attributes:
        outer: The runner's vector env, wrappers included.
        driving: Whether a call of that vector env is under way.
        failure: The latest exception that came out of it.
    """

    # Whether a sub-env can start another episode of an evaluation while the others play on.
    refills = True

    def __init__(self, outer: Any, slots: list[Slot]) -> None:
        self.outer = outer
        self.slots = slots
        self.driving = False
        self.failure: Exception | None = None
        self._reset, self._step = outer.reset, outer.step
        outer.reset, outer.step = self.reset, self.step
        self.attach()

    def remove(self) -> None:
        self.outer.reset, self.outer.step = self._reset, self._step
        self.detach()
        for slot in self.slots:  # a logged traceback can keep the old env alive
            slot.recording = None

    def reset(self, **kwargs: Any) -> Any:
        return self._drive(lambda options: self._reset(**options), kwargs)

    def step(self, actions: Any) -> Any:
        return self._drive(self._step, actions)

    def _drive(self, call: Callable[[Any], Any], argument: Any) -> Any:
        self.before_call()
        self.driving = True
        try:
            return call(argument)
        except Exception as error:
            self.failure = error
            raise
        finally:
            self.driving = False

    def attach(self) -> None:
        pass

    def detach(self) -> None:
        pass

    def before_call(self) -> None:
        pass
