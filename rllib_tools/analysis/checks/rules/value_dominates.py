"""The value loss decides what layers learn that the policy shares."""

from collections.abc import Iterator

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, iterations
from rllib_tools.analysis.text import brief

RANK = 92
# PPO standardises its advantages, so its policy loss is well under 1.
LARGE = 20


def check(evidence: Evidence) -> Iterator[Finding]:
    """It is only a note, since the two may well need the same features."""
    settings = evidence.settings
    is_shared = settings.get("_model_config/vf_share_layers") and not settings.has_own_network
    if settings.algorithm != "PPO" or not is_shared:
        return
    for module in evidence.trained_modules():
        losses = evidence.of_learner(module, "value_loss")
        loss, coefficient = losses.recent().mean, evidence.setting("vf_loss_coeff", module)
        if loss * coefficient > LARGE and not evidence.curve(module).has_learnt:
            yield Finding(
                level="note",
                text="The value loss swamps the policy's in the layers that the two share.",
                measured=f"{iterations(*losses.recent().span)}: it is {brief(loss)}, with "
                f"vf_loss_coeff={brief(coefficient)}.",
                advice=f"Try {advice.training(vf_loss_coeff=float(f'{0.1 / loss:.1g}'))}.",
                figures={"vf_loss": loss, "vf_loss_coeff": coefficient},
                evidence=evidence.at_result(losses.key, losses.span[1]),
                module=module,
            )
