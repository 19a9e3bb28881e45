"""Plays a checkpoint, greedy and sampling, for `check`."""

from ray.rllib.core import COMPONENT_ENV_TO_MODULE_CONNECTOR

from rllib_tools.analysis.checks.evidence import of_env
from rllib_tools.analysis.checks.evidence.run import CheckpointFacts, Evidence, Stored
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.api.config_evidence import task_for
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, load_checkpoint
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath
from rllib_tools.evaluation.checkpoints.playing import Job, output_folder, play_checkpoint
from rllib_tools.evaluation.checkpoints.verifying import broken_weights
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.policy.generators import Generators
from rllib_tools.runs.settings import Settings
from rllib_tools.runtime.settings import parameters_in
from rllib_tools.support.log import logger

EPISODES = 16
MAX_STEPS = 10_000


def play_for_evidence(found: CheckpointPath, trial: str, seconds: float) -> list[Evidence]:
    """Plays a checkpoint and probes its env. The episodes stay in `evaluations/`."""
    # The caller's own random numbers go on as if nothing had been played.
    with Generators().in_use():
        loaded = load_checkpoint(found)
        facts = CheckpointFacts(loaded.iteration, loaded.training_return, broken_weights(loaded))
        evidence = Evidence(
            trial=trial, folders=found.candidates[:1], settings=_settings(loaded), checkpoint=facts
        )
        if not facts.not_finite:
            _play(loaded, evidence)
    if not seconds:
        return [evidence]
    task = task_for(loaded.config_to_play(None), seconds)
    probed = of_env.evidence_of_env(task, trial, evidence.settings, of_env.OF_ANY_ENV)
    evidence.baselines = probed.entries
    return [evidence, probed]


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
            name=label,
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
    paths = [
        path for path in loaded.connector_paths if path[0] == COMPONENT_ENV_TO_MODULE_CONNECTOR
    ]
    return Settings(
        parameters_in(loaded.training_config.to_dict()), [path[-1] for path in paths], []
    )
