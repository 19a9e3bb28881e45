"""The reward comes later than `gamma` lets the first actions see."""

import math
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding
from rllib_tools.analysis.text import brief

RANK = 130
MIN_DISCOUNT = 0.01
MIN_EPISODES = 3


def check(evidence: Evidence) -> Iterator[Finding]:
    """Finds the first step of each episode that pays anything but the usual reward of a step."""
    for module, trajectories in evidence.trajectories("rewards").items():
        gamma = evidence.setting("gamma", module)
        usual = np.median(np.concatenate([each.rewards for each in trajectories]))
        paid = [each for each in trajectories if (each.rewards != usual).any()]
        if len(paid) < MIN_EPISODES:
            continue
        waits = [int((each.rewards != usual).argmax()) for each in paid]
        middle = int(np.argsort(waits)[len(waits) // 2])
        wait, example = waits[middle], paid[middle]
        if gamma >= 1 or gamma**wait >= MIN_DISCOUNT:
            continue
        enough = 1 - 10 ** -math.ceil(math.log10(wait + 1))
        yield Finding(
            level="note",
            text="The reward comes later than gamma lets the first actions see.",
            measured=f"In the median of {len(paid)} sampled episodes, each step pays "
            f"{brief(float(usual))} until step {wait + 1:,}. With gamma={gamma:g}, the first "
            f"action gets {brief(gamma**wait)} of what is paid then.",
            advice=f"Try {advice.training(gamma=enough)}, or pay for progress along the way.",
            figures={"gamma": gamma, "step": wait + 1, "discount": gamma**wait},
            evidence=evidence.at_episode(example.entry, f"reward{example.agent}/step"),
            module=module,
        )
