"""Changes to a config, written for the run's algorithm, spaces and settings.

Each is code in backticks that starts with `config.`, which the tests apply and train with.
"""

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.text import brief

MEAN_STD_FILTER = (
    "`config.env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter({}))`, with "
    "MeanStdFilter from ray.rllib.connectors.env_to_module"
)
_USUAL_RATE = 3e-4
# For each setting, the range outside which hardly any task is learnt, and a value that often works.
_USUAL = {
    "lr": (1e-6, 2e-2, _USUAL_RATE),
    "actor_lr": (1e-6, 2e-2, _USUAL_RATE),
    "critic_lr": (1e-6, 2e-2, _USUAL_RATE),
    "gamma": (0.7, 1.0, 0.99),
    "grad_clip": (1e-3, float("inf"), 0.5),
    "clip_param": (0.02, 1.0, 0.2),
    "entropy_coeff": (0.0, 0.2, 0.01),
    "vf_loss_coeff": (1e-6, 100, 0.5),
    "kl_target": (1e-4, float("inf"), 0.01),
    "tau": (1e-4, 1.0, 0.005),
    "target_network_update_freq": (0, 50_000, 500),
    "broadcast_interval": (0, 100, 1),
}


def training(**changes: object) -> str:
    """The call of `training` that sets these values."""
    values = (
        f"{name}={value!r}".replace("=inf", '=float("inf")') for name, value in changes.items()
    )
    return f"`config.training({', '.join(values)})`"


def lower_rate(evidence: Evidence, module: str | None, *, of_critic: bool = False) -> str:
    """A learning rate that is a tenth of the latest, or RLlib's usual one if that is less."""
    name, figure = "lr", "learning_rate"
    if evidence.settings.algorithm == "SAC":
        name, figure = ("critic_lr", "critic_learning_rate") if of_critic else ("actor_lr", figure)
    used = evidence.of_learner(module or "".join(evidence.iterations.modules[:1]), figure).values
    rate = used[-1] if len(used) else evidence.settings.get(name, module)
    lower = min(rate / 10, _USUAL_RATE) if isinstance(rate, float) else _USUAL_RATE
    return training(**{name: float(f"{lower:.1g}")})


def steadier_updates(evidence: Evidence, module: str | None) -> str:
    """A lower learning rate, and a clip of the gradient unless there is a tight one."""
    clip = evidence.settings.get("grad_clip", module)
    is_tight = isinstance(clip, int | float) and clip <= 1
    return lower_rate(evidence, module) + ("" if is_tight else f" or {training(grad_clip=0.5)}")


def more_entropy(evidence: Evidence, module: str) -> str:
    if evidence.settings.algorithm == "SAC":
        target = evidence.of_learner(module, "target_entropy").mean
        return training(target_entropy=round(target / 2, 2))
    now = evidence.of_learner(module, "entropy_coeff").values[-1:].max(initial=0)
    return training(entropy_coeff=float(f"{max(0.01, 3 * now):.1g}"))


def slower_targets(evidence: Evidence, module: str) -> str:
    """Empty for an algorithm whose critic has no target network."""
    if evidence.settings.algorithm == "DQN":
        steps = evidence.setting("target_network_update_freq", module)
        return training(target_network_update_freq=int(4 * max(steps, 100)))
    if evidence.settings.algorithm == "SAC":
        return training(tau=float(f"{evidence.setting('tau', module) / 5:.1g}"))
    return ""


def scaled_observations(evidence: Evidence, *, is_float_box: bool) -> str:
    """RLlib's filter takes only a Box of floats, and would replace a connector of the user's."""
    if not is_float_box or evidence.settings.get("_env_to_module_connector") is not None:
        return "Scale it to about 1 in the env."
    has_agents = evidence.iterations.is_multi_agent or any(e.agents for e in evidence.entries[:1])
    code = MEAN_STD_FILTER.format("multi_agent=True" if has_agents else "")
    return f"Scale it to about 1 in the env, or add {code}."


def unusual_settings(evidence: Evidence, module: str | None) -> dict[str, float]:
    """The settings that are far outside their usual range, with their values."""
    values = {name: evidence.settings.get(name, module) for name in _USUAL}
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, int | float) and not _USUAL[name][0] <= value <= _USUAL[name][1]
    }


def usual_settings(unusual: dict[str, float]) -> str:
    """The sentence that sets unusual settings back."""
    named = " and ".join(f"{name}={brief(value)}" for name, value in unusual.items())
    return (
        f"Few tasks are learnt with {named}. Try {training(**{n: _USUAL[n][2] for n in unusual})}."
    )
