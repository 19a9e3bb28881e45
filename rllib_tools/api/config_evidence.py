"""The evidence of a config that has not been trained, and of a config's env."""

from collections.abc import Iterator

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_tools.analysis.checks.evidence import of_env
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.probes.worker import Task
from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.callbacks.options import settings_of
from rllib_tools.capture.env_pickle import recipe_of
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.output.user_files import new_folder_in
from rllib_tools.runs.settings import Settings
from rllib_tools.runtime.settings import parameters_in
from rllib_tools.support import envs
from rllib_tools.support.grids import variants

_MAX_ENVS = 4
_OF_A_NEW_ENV = (*of_env.OF_ANY_ENV, *of_env.BEFORE_TRAINING, "short_horizon")


def evidence_of_config(config: AlgorithmConfig, seconds: float) -> Iterator[Evidence]:
    """Yields the evidence of each trial that the config's grids stand for, and of their envs."""
    every = variants(config.to_dict())
    seen: set[str] = set()
    for number, values in enumerate(every, 1):
        name = f"variant {number}" if every[1:] else "the config"
        settings = Settings(parameters_in(values))
        evidence = Evidence(trial=name, settings=settings, only=["setting_ignored"], is_live=True)
        digest = values["env"] and env_digest(envs.name_of(values["env"]), values["env_config"])
        is_new = seconds and digest and digest not in seen
        if is_new and len(seen) >= _MAX_ENVS:
            evidence.remarks.append(f"Only the first {_MAX_ENVS} envs of the grid were played.")
        yield evidence
        if is_new and len(seen) < _MAX_ENVS:
            seen.add(digest)
            own = config.copy(copy_frozen=False)
            own.env, own.env_config = values["env"], values["env_config"]
            played = of_env.evidence_of_env(task_for(own, seconds), name, settings, _OF_A_NEW_ENV)
            if every[1:]:
                played.remarks = [f"{name}: {each}" for each in played.remarks]
            yield played


def task_for(config: AlgorithmConfig, seconds: float) -> Task:
    """The experiments on a config's env. Our callbacks leave it alone, and would load Ray."""
    parts = recipe_of(config, dict(config.env_config))
    parts["callbacks"] = [each for each in parts["callbacks"] if settings_of(each) is None]
    return Task(
        envs.name_of(config.env), Recipe(**parts), [], new_folder_in("evaluations"), seconds
    )
