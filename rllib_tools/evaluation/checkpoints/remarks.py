"""Compares a checkpoint's score with the returns that its run reported, and explains a gap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.sac import SACConfig

from rllib_tools.analysis import statistics
from rllib_tools.compat.checkpoints import specs_of
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.episode import Episode
from rllib_tools.evaluation import metrics
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.support import env_config, envs
from rllib_tools.support.arguments import listing

_EVALUATION_RETURN = "evaluation/env_runners/episode_return_mean"
_GREEDY_SAC = (
    "As in RLlib, greedy SAC plays its mean clipped to the action space, and not the tanh of it "
    "that training's samples centre on."
)


@dataclass(frozen=True)
class Remark:
    """A comment on a score. `is_warning` means that the set-up may not be the intended one."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class Score:
    episodes: Sequence[Episode]
    config: AlgorithmConfig

    @property
    def mean(self) -> float:
        return statistics.mean(self.returns)

    @property
    def returns(self) -> list[float]:
        return [episode.episode_return for episode in metrics.distinct(self.episodes)]

    def is_far_from(self, other: float) -> bool:
        """Whether another mean return differs by much, and by more than noise would explain."""
        returns = self.returns
        if not all(map(math.isfinite, returns)):
            return True
        # The other mean is taken to be as noisy as this one.
        error = float(np.std(returns)) * math.sqrt(2 / len(returns))
        return statistics.is_far_from(self.mean, other, error)

    def env_changes(self, reference: AlgorithmConfig) -> list[str]:
        played, other = _fingerprints(self.config), _fingerprints(reference)
        return [path for path in played | other if played.get(path) != other.get(path)]


def remarks_on(checkpoint: Checkpoint, score: Score) -> list[Remark]:
    found = [_beside_training(checkpoint, score)]
    specs = specs_of(checkpoint.module_spec).values()
    is_continuous = any(isinstance(spec.action_space, spaces.Box) for spec in specs)
    is_sac = isinstance(checkpoint.training_config, SACConfig)
    if is_sac and is_continuous and not score.config.explore:
        found.insert(0, Remark(_GREEDY_SAC))
    best = checkpoint.best
    is_of_return = best is not None and best.metric == _EVALUATION_RETURN
    if best and is_of_return and not math.isclose(best.value, score.mean, rel_tol=1e-3):
        found.append(_beside_best(checkpoint, score, best.value))
    return found


def _beside_training(checkpoint: Checkpoint, score: Score) -> Remark:
    trained = checkpoint.training_return
    if trained is None:
        return Remark("The checkpoint does not hold a return of training.")
    fact = f"Training's return was {trained:.4g} at this checkpoint"
    if "unscaled_rewards" in (score.episodes[0].normalisation or {}):
        return Remark(f"{fact}, on the scale of NormalizeReward. This score is unscaled.")
    if not score.is_far_from(trained):
        return Remark(f"{fact}.")
    is_lower, training = not score.mean > trained, checkpoint.training_config
    reasons = _differences(score, training, "training")
    if not is_lower:
        reasons.append("Training's mean also holds earlier episodes, played by older weights.")
    elif not reasons:
        reasons.append(
            "Training's mean holds earlier episodes, so the policy may have just got worse. Or a "
            "callback of the Algorithm set up the env, as a curriculum does: try --env-config."
        )
    more_envs = score.config.num_envs_per_env_runner > training.num_envs_per_env_runner
    if is_lower and more_envs and not envs.is_gymnasiums_own(score.config.env):
        reasons.append("More envs ran at once than in training. Try --envs 1.")
    side = "above" if is_lower else "below"
    return Remark(" ".join([f"{fact}, far {side} this score.", *reasons]), is_warning=is_lower)


def _beside_best(checkpoint: Checkpoint, score: Score, value: float) -> Remark:
    reasons = _differences(score, checkpoint.evaluation_config(), "that evaluation") or [
        "That came from other episodes, and the best of many evaluations tends to be a lucky one."
    ]
    text = " ".join([f"best.json has {value:.4g}, from the run's own evaluation.", *reasons])
    return Remark(text, is_warning=score.is_far_from(value))


def _differences(score: Score, reference: AlgorithmConfig, name: str) -> list[str]:
    reasons = []
    num_cut = sum(episode.ending == "cut" for episode in score.episodes)
    if num_cut:
        reasons.append(f"{num_cut} episodes were cut short here. Try a higher --max-steps.")
    if reference.env is not None and envs.name_of(score.config.env) != envs.name_of(reference.env):
        reasons.append(f"The env in {name} was {envs.name_of(reference.env)}. See --env.")
    changes = score.env_changes(reference)
    if changes:
        reasons.append(
            f"The env's config in {name} had another {listing(changes, 5)}. See --env-config."
        )
    if reference.explore and not score.config.explore:
        reasons.append(f"Actions were sampled in {name}, and are greedy here. Try --explore.")
    if score.config.explore and not reference.explore:
        reasons.append(f"Actions were greedy in {name}. Try without --explore.")
    return reasons


def _fingerprints(config: AlgorithmConfig) -> dict[str, str]:
    return {path: fingerprint(value) for path, value in env_config.leaves(config.env_config)}
