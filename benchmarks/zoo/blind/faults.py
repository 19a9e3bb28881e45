"""Bugs that people make with RLlib, each beside the same set-up without it."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.zoo.blind import connectors, faulty_envs, learners, modules, resuming
from benchmarks.zoo.blind.envs import (
    Battery,
    Courier,
    Dispatcher,
    Inventory,
    MaskedDispatcher,
    Thermostat,
)
from benchmarks.zoo.blind.scores import played_on, training_return
from benchmarks.zoo.blind.setups import custom, observing, relearning, team
from benchmarks.zoo.blind.teams import Climate, Workshops
from benchmarks.zoo.configs import NO_CLIP, appo, dqn, filtered, impala, ppo, sac


@dataclass(frozen=True)
class Fault:
    """`faulty` and `twin` return configs. `score(algorithm, results)` is the honest measure."""

    name: str
    cause: str
    iterations: int
    faulty: Callable
    twin: Callable
    score: Callable = training_return
    restore_at: int | None = None
    twin_after_restore: Callable | None = None


def _shared_layers(vf_loss_coeff):
    config = ppo(vf_clip_param=NO_CLIP, vf_loss_coeff=vf_loss_coeff)
    return config.rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": True})


def _fine_tuned(callback):
    return custom(modules.ActorCritic, Dispatcher, lr=3e-5).callbacks(callback)


_CONFIG = [
    Fault(
        "lr_schedule_in_iterations",
        "The learning rate schedule is written in iterations, but RLlib counts env steps.",
        10,
        lambda: ppo(lr=[[0, 2e-3], [50, 1e-6]]),
        lambda: ppo(lr=[[0, 2e-3], [50 * 1024, 1e-6]]),
    ),
    Fault(
        "default_value_clip",
        "Rewards are in the hundreds while vf_clip_param stays at 10, so the critic cannot learn.",
        14,
        lambda: ppo(faulty_envs.InventoryInDollars, lambda_=0.5, gamma=0.9),
        lambda: relearning(
            ppo(faulty_envs.InventoryInDollars, lambda_=0.5, gamma=0.9), connectors.ScaleRewards
        ),
    ),
    Fault(
        "short_discount",
        "gamma is 0.3 in a task whose purchases pay off hours later.",
        14,
        lambda: ppo(Battery, gamma=0.3),
        lambda: ppo(Battery, gamma=0.99),
    ),
    Fault(
        "value_loss_swamps_shared_layers",
        "Policy and value share layers, and the unclipped value loss has a coefficient of 1.",
        12,
        lambda: _shared_layers(1.0),
        lambda: _shared_layers(0.001),
    ),
    Fault(
        "actions_not_unsquashed",
        "normalize_actions is off, so a policy that starts around 0 works on a range of 0 to 6.",
        6,
        lambda: ppo(Thermostat, gamma=0.9, lr=5e-4).environment(normalize_actions=False),
        lambda: ppo(Thermostat, gamma=0.9, lr=5e-4),
    ),
    Fault(
        "raw_sensor_units",
        "Observations in kelvin and watts reach the tanh network without scaling.",
        12,
        lambda: ppo(faulty_envs.MeteredThermostat, gamma=0.9),
        lambda: filtered(ppo(faulty_envs.MeteredThermostat, gamma=0.9)),
    ),
    Fault(
        "impala_entropy_bonus",
        "The entropy coefficient is sized for rewards far larger than those of this task.",
        12,
        lambda: impala(Courier, entropy_coeff=0.5),
        lambda: impala(Courier),
    ),
    Fault(
        "appo_broadcast_interval_in_steps",
        "broadcast_interval is given in env steps, but counts updates, so the runner stays stale.",
        12,
        lambda: appo(Courier, broadcast_interval=400),
        lambda: appo(Courier, broadcast_interval=1),
    ),
    Fault(
        "wrong_clip_raised",
        "clip_param was raised to 100 in place of vf_clip_param, with the KL penalty off.",
        10,
        lambda: ppo(Thermostat, gamma=0.9, num_epochs=15, use_kl_loss=False, clip_param=100.0),
        lambda: ppo(Thermostat, gamma=0.9, num_epochs=15, use_kl_loss=False, vf_clip_param=100.0),
    ),
    Fault(
        "dqn_target_never_updated",
        "target_network_update_freq comes from an Atari config and exceeds the whole run.",
        10,
        lambda: dqn(Inventory, n_step=1, target_network_update_freq=32_000),
        lambda: dqn(Inventory, n_step=1),
        played_on(Inventory),
    ),
    Fault(
        "sac_target_entropy_sign",
        "target_entropy is +1 rather than -1, more than a squashed action can ever have.",
        8,
        lambda: sac(Thermostat, target_entropy=1.0, alpha_lr=2e-2),
        lambda: sac(Thermostat, target_entropy=-1.0, alpha_lr=2e-2),
    ),
]

_MODULES = [
    Fault(
        "softmax_as_logits",
        "The module returns probabilities where RLlib expects logits.",
        10,
        lambda: custom(modules.SoftmaxHead, Dispatcher),
        lambda: custom(modules.ActorCritic, Dispatcher),
    ),
    Fault(
        "layers_in_plain_list",
        "The actor's layers are in a plain list, so they are neither trained nor synced.",
        10,
        lambda: custom(modules.ListedLayers, Courier),
        lambda: custom(modules.ActorCritic, Courier),
    ),
    Fault(
        "mask_multiplies_logits",
        "The action mask multiplies the logits, so a forbidden action gets logit 0, not -inf.",
        6,
        lambda: custom(modules.MultipliedMask, MaskedDispatcher),
        lambda: custom(modules.Masked, MaskedDispatcher),
    ),
    Fault(
        "argmax_while_exploring",
        "The module picks the argmax action in _forward, which exploration also uses.",
        10,
        lambda: custom(modules.GreedySampler, Courier),
        lambda: custom(modules.ActorCritic, Courier),
    ),
]

_CONNECTORS_AND_LEARNERS = [
    Fault(
        "scaled_for_sampling_only",
        "A connector scales observations in the batch only, so the learner gets the raw ones.",
        10,
        lambda: observing(ppo(faulty_envs.MeteredThermostat, gamma=0.9), connectors.ScaleInBatch),
        lambda: observing(ppo(faulty_envs.MeteredThermostat, gamma=0.9), connectors.ScaleInEpisode),
    ),
    Fault(
        "summed_weight_penalty",
        "A custom learner sums the squared weights with a coefficient meant for their mean.",
        12,
        lambda: ppo(Courier).learners(learner_class=learners.SummedWeightPenalty),
        lambda: ppo(Courier).learners(learner_class=learners.WeightPenalty),
    ),
    Fault(
        "advantages_broadcast",
        "A custom loss multiplies ratios of shape (B,) by advantages of shape (B, 1).",
        10,
        lambda: ppo(Courier, use_kl_loss=False).learners(learner_class=learners.BroadcastLoss),
        lambda: ppo(Courier, use_kl_loss=False).learners(learner_class=learners.PlainLoss),
    ),
]

_MULTI_AGENT = [
    Fault(
        "mapping_falls_through",
        "The mapping compares agent ids with 'heater', so both agents get the cooler's module.",
        7,
        lambda: team(
            Climate, ["heater", "cooler"], lambda a: "heater" if a == "heater" else "cooler"
        ),
        lambda: team(Climate, ["heater", "cooler"], lambda a: a.split("_")[0]),
    ),
    Fault(
        "policy_left_out_of_training",
        "policies_to_train was not extended when a second policy was added.",
        7,
        lambda: team(Workshops, ["north", "south"]).multi_agent(policies_to_train=["north"]),
        lambda: team(Workshops, ["north", "south"]),
    ),
]

_SAVED_STATE = [
    Fault(
        "encoding_changes_on_resume",
        "A connector's one-hot order is arbitrary and unsaved, so it changes when the run resumes.",
        11,
        lambda: observing(ppo(resuming.Helpdesk, gamma=0.5), resuming.OneHotProducts),
        lambda: observing(ppo(resuming.Helpdesk, gamma=0.5), resuming.SortedOneHotProducts),
        restore_at=8,
    ),
    Fault(
        "warm_start_misses_learner",
        "Pretrained weights go into the runner's module only, and the first sync overwrites them.",
        8,
        lambda: _fine_tuned(resuming.WarmStartRunner),
        lambda: _fine_tuned(resuming.WarmStartLearner),
    ),
]

_ENVS = [
    Fault(
        "action_rescaled_twice",
        "A wrapper rescales actions from [-1, 1] but declares the inner space, as RLlib does too.",
        8,
        lambda: ppo(faulty_envs.wrapped(faulty_envs.ToKilowatts, Thermostat), gamma=0.9),
        lambda: ppo(faulty_envs.wrapped(faulty_envs.DeclaredToKilowatts, Thermostat), gamma=0.9),
    ),
    Fault(
        "atari_reward_clipping",
        "A wrapper from an Atari script keeps the sign of the reward, so every cost is -1.",
        10,
        lambda: ppo(faulty_envs.wrapped(faulty_envs.SignOfReward, Thermostat), gamma=0.9),
        lambda: ppo(Thermostat, gamma=0.9),
        played_on(Thermostat),
    ),
    Fault(
        "same_seed_every_reset",
        "reset seeds the generator with a constant, so training sees one scenario.",
        10,
        lambda: ppo(faulty_envs.ReseededCourier),
        lambda: ppo(Courier),
        played_on(Courier, 50),
    ),
    Fault(
        "clock_not_reset",
        "reset leaves the day counter alone, so every episode after the first lasts one step.",
        8,
        lambda: ppo(faulty_envs.LeftoverClockInventory, gamma=0.9),
        lambda: ppo(Inventory, gamma=0.9),
        played_on(Inventory),
    ),
    Fault(
        "crashing_is_cheapest",
        "Each step costs 1 and a crash ends the episode at no cost, so the agent learns to crash.",
        12,
        lambda: ppo(faulty_envs.ForkliftCourier, {"crash_cost": 0.0}),
        lambda: ppo(faulty_envs.ForkliftCourier),
        played_on(faulty_envs.ForkliftCourier, 50),
    ),
    Fault(
        "observation_before_action",
        "step builds the observation before it applies the action, so it is one step old.",
        10,
        lambda: ppo(faulty_envs.LaggingDispatcher, gamma=0.8),
        lambda: ppo(Dispatcher, gamma=0.8),
    ),
]

FAULTS = _CONFIG + _MODULES + _CONNECTORS_AND_LEARNERS + _MULTI_AGENT + _SAVED_STATE + _ENVS
