"""The settings that RLlib's new API stack accepts and does not read.

tests/checks/test_settings.py proves each row against the installed Ray.
"""

from typing import NamedTuple

from rllib_tools.analysis.checks.advice import MEAN_STD_FILTER

ALL = ("PPO", "APPO", "IMPALA", "DQN", "SAC")
_ASYNCHRONOUS, _REPLAYING = ("APPO", "IMPALA"), ("DQN", "SAC")
_REMOVE = "Remove it."
_OPTIMIZER = "The optimizer is always Adam. For another, override configure_optimizers_for_module."
PREVIOUS = "Add the connectors PrevActionsPrevRewards and FlattenObservations before the module."
_HIDDENS = '`config.rl_module(model_config={"fcnet_hiddens": [64, 64]})`'
_HEAD = '`config.rl_module(model_config={"head_fcnet_hiddens": [64]})`'


class Unread(NamedTuple):
    """A setting, or one key of a dict, that these algorithms do not read.

    Attributes:
        default: Or all the defaults, if the algorithms have different ones.
        changes_learning: Otherwise it would only have changed speed, memory or files.
    """

    name: str
    default: object
    algorithms: tuple[str, ...]
    instead: str
    changes_learning: bool = True


def _of_model(key: str, default: object, new_key: str | None = "") -> Unread:
    instead = f"Give .rl_module(model_config=...) the key {new_key or key!r} in its place."
    if new_key is None:
        instead = "Write an RLModule or a connector for it."
    return Unread(f"model/{key}", default, ALL, instead)


UNREAD = [
    Unread("clip_rewards", (None, False), ALL, "Wrap the env in gymnasium.wrappers.ClipReward."),
    Unread(
        "observation_filter", "NoFilter", ALL, f"For a Box, write {MEAN_STD_FILTER.format('')}."
    ),
    Unread("action_mask_key", "action_mask", ALL, "Only an RLModule of yours can apply a mask."),
    Unread("preprocessor_pref", ("deepmind", None), ALL, "Wrap the env, or add a connector."),
    Unread("num_gpus", (0, 1), ALL, "Give .learners() num_gpus_per_learner.", False),
    Unread("compress_observations", False, ALL, _REMOVE, False),
    Unread("torch_compile_worker", False, ALL, _REMOVE, False),
    Unread("policy_map_capacity", 100, ALL, _REMOVE, False),
    Unread("export_native_model_files", False, ALL, "Use `rllib-tools export --to onnx`.", False),
    Unread("checkpoint_trainable_policies_only", False, ALL, _REMOVE, False),
    Unread("render_env", False, ALL, "Use `rllib-tools replay --video`.", False),
    Unread("vf_share_layers", -1, ("PPO",), "Put it into .rl_module(model_config=...)."),
    Unread("use_gae", True, ("PPO",), "For plain returns, write `config.training(lambda_=1.0)`."),
    Unread("use_gae", True, ("APPO",), "APPO uses V-trace. Remove it."),
    Unread("lambda", 1.0, ("APPO",), "APPO uses V-trace. Remove it."),
    Unread("target_worker_clipping", 2.0, ("APPO",), _REMOVE),
    Unread("opt_type", "adam", _ASYNCHRONOUS, _OPTIMIZER),
    Unread("decay", 0.99, _ASYNCHRONOUS, _OPTIMIZER),
    Unread("momentum", 0.0, _ASYNCHRONOUS, _OPTIMIZER),
    Unread("epsilon", 0.1, _ASYNCHRONOUS, _OPTIMIZER),
    Unread("adam_epsilon", 1e-8, ("DQN",), _OPTIMIZER),
    Unread("noisy", False, ("DQN",), "DQN explores only by `epsilon`."),
    Unread("sigma0", 0.5, ("DQN",), "DQN explores only by `epsilon`."),
    Unread("categorical_distribution_temperature", 1.0, ("DQN",), _REMOVE),
    Unread("hiddens", "[256]", ("DQN",), f"Give the sizes as in {_HEAD}."),
    Unread("before_learn_on_batch", None, ("DQN",), "Give .learners() a learner_connector."),
    Unread("store_buffer_in_checkpoints", False, _REPLAYING, "Save the buffer's get_state()."),
    Unread("num_epochs", 1, _REPLAYING, "To train more on each step, set training_intensity."),
    Unread("minibatch_size", None, _REPLAYING, "Set train_batch_size_per_learner."),
    *(
        Unread(f"{model}/{key}", default, ("SAC",), f"Give the layers as in {_HIDDENS}.")
        for model in ("q_model_config", "policy_model_config")
        for key, default in (("fcnet_hiddens", "[256, 256]"), ("fcnet_activation", "relu"))
    ),
    *(
        Unread(f"optimization/{old}_learning_rate", 3e-4, ("SAC",), f"Set {new}_lr.")
        for old, new in (("actor", "actor"), ("critic", "critic"), ("entropy", "alpha"))
    ),
    _of_model("fcnet_hiddens", "[256, 256]"),
    _of_model("fcnet_activation", "tanh"),
    _of_model("post_fcnet_hiddens", "[]", "head_fcnet_hiddens"),
    _of_model("conv_filters", None),
    _of_model("free_log_std", False),
    _of_model("use_lstm", False),
    _of_model("max_seq_len", 20),
    _of_model("lstm_cell_size", 256),
    Unread("model/lstm_use_prev_action", False, ALL, PREVIOUS),
    Unread("model/lstm_use_prev_reward", False, ALL, PREVIOUS),
    _of_model("use_attention", False, None),
    _of_model("grayscale", False, None),
]
# Dicts that are empty by default, and of which no key is read.
UNREAD_DICTS = {
    "optimizer": Unread("optimizer", None, ALL, _OPTIMIZER),
    **{
        name: Unread(name, None, ALL, "Give ray.init a runtime_env with env_vars.", False)
        for name in ("extra_python_environs_for_driver", "extra_python_environs_for_worker")
    },
}
# Names of the old API stack or of other libraries, which a dict of settings lets through.
OTHER_NAMES = {
    "sgd_minibatch_size": "minibatch_size",
    "num_sgd_iter": "num_epochs",
    "num_envs_per_worker": "num_envs_per_env_runner",
    "num_rollout_workers": "num_env_runners",
    "learning_rate": "lr",
    "gae_lambda": "lambda_",
    "ent_coef": "entropy_coeff",
    "vf_coef": "vf_loss_coeff",
    "clip_range": "clip_param",
    "max_grad_norm": "grad_clip",
    "batch_size": "train_batch_size_per_learner",
    "n_epochs": "num_epochs",
}
# A key that is spelt nearly like one of these is taken for a slip.
COMMON = (
    *("gamma", "entropy_coeff", "vf_loss_coeff", "vf_clip_param", "clip_param", "grad_clip"),
    *("kl_coeff", "kl_target", "minibatch_size", "num_epochs", "train_batch_size_per_learner"),
    *("target_network_update_freq", "initial_alpha", "target_entropy", "actor_lr", "critic_lr"),
    *("rollout_fragment_length", "num_env_runners", "num_envs_per_env_runner", "n_step"),
)
# The keys of `model_config` that RLlib's own modules know.
MODEL_KEYS = (
    *(
        f"{part}_{key}"
        for part in ("fcnet", "head_fcnet", "fusionnet")
        for key in ("hiddens", "activation")
    ),
    *(
        f"{part}_{kind}_initializer{suffix}"
        for part in ("fcnet", "head_fcnet", "fusionnet", "conv", "lstm")
        for kind in ("kernel", "bias")
        for suffix in ("", "_kwargs")
    ),
    *("fcnet_use_layernorm", "head_fcnet_use_layernorm", "conv_filters", "conv_activation"),
    *("free_log_std", "log_std_clip_param", "vf_share_layers", "use_lstm", "max_seq_len"),
    *("lstm_cell_size", "lstm_use_prev_action", "lstm_use_prev_reward"),
)
# DQN and SAC put these settings into their `model_config`, so a user may give them there too.
ALSO_MODEL_KEYS = ("double_q", "dueling", "epsilon", "num_atoms", "v_min", "v_max", "twin_q")
