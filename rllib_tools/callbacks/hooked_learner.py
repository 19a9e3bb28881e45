"""The Learner's side of `Hooks`. RLlib runs no callbacks on learners."""

import dataclasses
from typing import Any

import torch
from ray.rllib.utils import force_list

from rllib_tools import compat
from rllib_tools.callbacks import events
from rllib_tools.callbacks.outlet import Outlet
from rllib_tools.capture import parcels

UPDATE_HOOKS = ("on_update_start", "on_update_end", "on_update_agent_wise", "on_train_epochs_end")


def needs_learner(callback: Any) -> bool:
    overrides = getattr(callback, "_overrides", None)
    return overrides is not None and any(map(overrides, UPDATE_HOOKS))


@dataclasses.dataclass
class _Seat:
    hooks: Any
    channel: str
    outlet: Outlet


class HookedLearner(compat.GradientStepMixin):
    """Calls the update hooks of all `Hooks` among the config's callbacks."""

    config: Any
    metrics: Any
    _seats: list[_Seat] | None = None

    def before_gradient_based_update(self, **kwargs: Any) -> None:
        super().before_gradient_based_update(**kwargs)  # type: ignore[misc]
        if self._seats is None:
            self._seats = []
            for make in filter(needs_learner, force_list(self.config.callbacks_class)):
                hooks = make()
                channel = parcels.free_channel(hooks._name, [seat.channel for seat in self._seats])
                self._seats.append(_Seat(hooks, channel, Outlet()))
        self._step_losses: dict[str, Any] = {}
        self._steps_this_round = 0

    def before_gradient_step(self, batch: Any) -> None:
        self._fire("on_update_start", events.UpdateStartEvent, batch)

    def after_gradient_step(self, batch: Any, losses: dict[str, Any]) -> None:
        self._steps_this_round += 1
        self._step_losses = {
            module: torch.as_tensor(loss).detach() for module, loss in losses.items()
        }
        # Reading a loss waits for the GPU, so that is done only for a hook that wants it.
        if self._wanted("on_update_agent_wise"):
            for module, loss in self._read_losses().items():
                self._fire("on_update_agent_wise", events.ModuleUpdateEvent, module, loss)
        if self._wanted("on_update_end"):
            self._fire("on_update_end", events.UpdateEndEvent, batch, self._read_losses())

    def after_gradient_based_update(self, **kwargs: Any) -> None:
        super().after_gradient_based_update(**kwargs)  # type: ignore[misc]
        if self._wanted("on_train_epochs_end"):
            self._fire(
                "on_train_epochs_end",
                events.EpochsEndEvent,
                self._read_losses(),
                self._steps_this_round,
            )
        for seat in self._seats or ():
            if seat.outlet:
                parcels.post(
                    self.metrics,
                    parcels.Parcel(seat.channel, "train", seat.outlet),
                    from_learner=True,
                )
                # IMPALA drops a result now and then, so a call of `stop` is sent with each.
                seat.outlet = Outlet(reasons=list(seat.outlet.reasons))

    def _read_losses(self) -> dict[str, float]:
        return {module: float(loss) for module, loss in self._step_losses.items()}

    def _wanted(self, hook: str) -> list[_Seat]:
        return [seat for seat in self._seats or () if seat.hooks._overrides(hook)]

    def _fire(self, hook: str, event: Any, *fields: Any) -> None:
        for seat in self._wanted(hook):
            seat.outlet.call(getattr(seat.hooks, hook), event(seat.outlet, *fields))
