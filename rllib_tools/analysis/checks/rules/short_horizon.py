"""The reward comes later than `gamma` lets the first actions see."""

import math
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import advice
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Pointer
from rllib_tools.analysis.text import brief

RANK = 130
MIN_DISCOUNT = 0.01
MIN_EPISODES = 3
# Below this, the agent looks about two steps ahead. A gamma of 0 says that no more are needed.
MIN_GAMMA, MIN_LENGTH = 0.5, 10


def check(evidence: Evidence) -> Iterator[Finding]:
    """Finds the first step of each episode that pays anything but the usual reward of a step."""
    for module, trajectories in evidence.trajectories("rewards").items():
        gamma = evidence.setting("gamma", module)
        length = float(np.median([len(each.rewards) for each in trajectories]))
        if 0 < gamma < MIN_GAMMA and length >= MIN_LENGTH:
            yield _too_short(evidence, module, gamma, length)
            continue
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


def _too_short(evidence: Evidence, module: str, gamma: float, length: float) -> Finding:
    return Finding(
        level="note",
        subject="gamma",
        text="gamma lets the agent see hardly more than the next reward.",
        measured=f"With gamma={gamma:g}, a reward 3 steps later counts {gamma**3:.0%}. The median "
        f"episode has {length:,.0f} steps.",
        advice=f"If an action can pay off later, try {advice.training(gamma=0.99)}.",
        figures={"gamma": gamma, "length": length},
        evidence=Pointer(trial=evidence.trial),
        module=module,
    )
