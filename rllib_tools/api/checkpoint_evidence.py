"""Plays a checkpoint, greedy and sampling, for `check`."""

import json

import numpy as np
from ray.rllib.core import COMPONENT_ENV_TO_MODULE_CONNECTOR
from ray.tune.utils.util import SafeFallbackEncoder

from rllib_tools.analysis.checks.evidence.run import CheckpointFacts, Evidence, Stored
from rllib_tools.analysis.checks.evidence.settings import Settings
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.episodes.parameters import parameters_of
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath
from rllib_tools.evaluation.checkpoints.loading import load_checkpoint
from rllib_tools.evaluation.checkpoints.playing import Job, output_folder, play_checkpoint
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.support.log import logger

EPISODES = 16
MAX_STEPS = 10_000


def play_for_evidence(found: CheckpointPath, trial: str) -> Evidence:
    """Loads and plays a checkpoint. The episodes stay in `evaluations/`, for the commands."""
    # The caller's own random numbers go on as if nothing had been played.
    with Generators().in_use():
        loaded = load_checkpoint(found)
        facts = CheckpointFacts(loaded.iteration, loaded.training_return, _not_finite(loaded))
        evidence = Evidence(
            trial=trial, folders=[loaded.folder], settings=_settings(loaded), checkpoint=facts
        )
        if not facts.not_finite:
            _play(loaded, evidence)
    return evidence


def _play(loaded: Checkpoint, evidence: Evidence) -> None:
    options = EvaluationOptions(max_steps=MAX_STEPS, policy_outputs=True)
    folder, played = output_folder(options), set()
    logger.info("Playing %s: %d episodes greedy, and %d sampling", loaded.folder, *[EPISODES] * 2)
    for label, explore in (("greedy", False), ("sampling", True)):
        job = Job(
            episodes=EPISODES,
            explore=explore,
            env=None,
            env_config={},
            label=label,
            num_env_runners=0,
            num_envs=None,
            options=options,
        )
        finished = play_checkpoint(loaded, job, folder)
        played.add(finished.evaluation_id)
        evidence.remarks.append(f"The checkpoint scores {finished.score.mean:.4g} when {label}.")
        if finished.num_missing:
            evidence.remarks.append(f"{finished.num_missing} episodes could not be played {label}.")
    index = Episodes(folder.uri)
    evidence.evaluated = Stored(index, [e for e in index.stored if e.evaluation_id in played])
    evidence.remarks.append(f"Its episodes are in {folder}")


def _settings(loaded: Checkpoint) -> Settings:
    config = json.dumps(loaded.training_config.to_dict(), cls=SafeFallbackEncoder, skipkeys=True)
    paths = [
        path for path in loaded.connector_paths if path[0] == COMPONENT_ENV_TO_MODULE_CONNECTOR
    ]
    return Settings(parameters_of(json.loads(config)), [path[-1] for path in paths], [])


def _not_finite(loaded: Checkpoint) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for module, weights in loaded.weights.items():
        for name, values in weights.items():
            array = np.asarray(values)
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                found.setdefault(module, []).append(name)
    return found
