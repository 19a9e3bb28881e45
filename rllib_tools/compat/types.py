"""Names for what Ray and gymnasium pass around."""

from typing import TYPE_CHECKING, Any, TypeAlias

from gymnasium.vector import VectorEnv
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

if TYPE_CHECKING:
    from ray.tune.callback import _CallbackMeta

    CallbackMeta = _CallbackMeta
else:
    CallbackMeta = type(RLlibCallback)

Vector: TypeAlias = "VectorEnv[Any, Any, Any]"
# Their common base, `EnvRunner`, has neither a module nor a state.
Runner: TypeAlias = SingleAgentEnvRunner | MultiAgentEnvRunner
# What `train()` and `evaluate()` return, and what `get_state()` does.
Result: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Any]
