"""The Learner's side of `Hooks`. RLlib runs no callbacks on learners."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rllib_tools.callbacks import events
from rllib_tools.callbacks.hook_output import HookOutput
from rllib_tools.capture import messages
from rllib_tools.compat import private
from rllib_tools.compat.patches import Batch, GradientStepMixin
from rllib_tools.compat.types import State

UPDATE_HOOKS = ("on_update_start", "on_update_end", "on_update_agent_wise", "on_train_epochs_end")
# In every release, the keys of our messages in a learner's logger contain this text.
_MESSAGE_MARK = "rllib_tools_"


def needs_learner(callback: object) -> bool:
    overrides = getattr(callback, "_overrides", None)
    return overrides is not None and any(map(overrides, UPDATE_HOOKS))


@dataclasses.dataclass
class _Attached:
    """A learner's instance of one `Hooks` class, with the output that it has not yet sent."""

    hooks: Any
    channel: str
    output: HookOutput


def _attach_hooks(config: AlgorithmConfig) -> list[_Attached]:
    attached: list[_Attached] = []
    for make in filter(needs_learner, force_list(config.callbacks_class)):
        hooks = make()
        channel = messages.free_channel(hooks._name, [each.channel for each in attached])
        attached.append(_Attached(hooks, channel, HookOutput()))
    return attached


class HookedLearner(GradientStepMixin):
    """Calls the update hooks of all `Hooks` among the config's callbacks."""

    config: AlgorithmConfig
    metrics: MetricsLogger
    _attached: list[_Attached] | None = None

    def before_gradient_based_update(self, **kwargs: object) -> None:
        super().before_gradient_based_update(**kwargs)  # type: ignore[misc]
        if self._attached is None:
            self._attached = _attach_hooks(self.config)
        self._step_losses: dict[str, torch.Tensor] = {}
        self._steps_this_round = 0

    def get_state(self, *args: object, **kwargs: object) -> State:
        """The learner's state without unsent messages, which a restore would send again."""
        state: State = super().get_state(*args, **kwargs)  # type: ignore[misc]
        return private.without_logged(state, _MESSAGE_MARK)

    def set_state(self, state: State) -> None:
        """Restores the learner, less the unsent messages that checkpoints of 0.1.0 have."""
        super().set_state(private.without_logged(state, _MESSAGE_MARK))  # type: ignore[misc]

    def before_gradient_step(self, batch: Batch) -> None:
        self._fire("on_update_start", events.UpdateStartEvent, batch)

    def after_gradient_step(self, batch: Batch, losses: dict[str, torch.Tensor]) -> None:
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

    def after_gradient_based_update(self, **kwargs: object) -> None:
        super().after_gradient_based_update(**kwargs)  # type: ignore[misc]
        if self._wanted("on_train_epochs_end"):
            losses, steps = self._read_losses(), self._steps_this_round
            self._fire("on_train_epochs_end", events.EpochsEndEvent, losses, steps)
        for each in self._attached or ():
            if each.output:
                message = messages.Message(each.channel, "train", each.output)
                messages.post(self.metrics, message, messages.LEARNER_KEY)
                # IMPALA drops a result now and then, so a call of `stop` is sent with each.
                each.output = HookOutput(reasons=list(each.output.reasons))

    def _read_losses(self) -> dict[str, float]:
        return {module: float(loss) for module, loss in self._step_losses.items()}

    def _wanted(self, hook: str) -> list[_Attached]:
        return [each for each in self._attached or () if each.hooks._overrides(hook)]

    def _fire(self, hook: str, event: Callable[..., events.Event], *fields: object) -> None:
        for each in self._wanted(hook):
            each.output.call(getattr(each.hooks, hook), event(each.output, *fields))
