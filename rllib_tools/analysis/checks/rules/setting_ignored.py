"""A setting that the user changed, and that RLlib does not read."""

import difflib
import re
from collections.abc import Iterator

import numpy as np

from rllib_tools.analysis.checks import unread_settings
from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import (
    Finding,
    Pointer,
    Unknown,
    level_of,
)
from rllib_tools.analysis.checks.unread_settings import Unread
from rllib_tools.runs.settings import Settings, with_lists

RANK = 27
_MODEL = "_model_config/"
_SCHEDULED = ("lr", "actor_lr", "critic_lr", "alpha_lr", "entropy_coeff", "epsilon")


def check(evidence: Evidence) -> Iterator[Finding]:
    """It is only a note where the user's own Learner or module may read the setting."""
    settings = evidence.settings
    if settings.get("enable_rl_module_and_learner") is False:
        return
    if settings.algorithm is None:
        raise Unknown("The run's config is not known, or is not of PPO, APPO, IMPALA, DQN or SAC.")
    yield from _schedules_in_iterations(evidence)
    for row in (*_from_table(settings), *_in_this_setup(settings), *_misspelt(evidence)):
        value = settings.get(row.name)
        name = row.name.lstrip("_")
        is_of_model = "model" in name or name == "action_mask_key"
        may_be_read = settings.has_own_module if is_of_model else settings.has_own_learner
        is_on_runner = name in ("observation_filter", "clip_rewards") or name.startswith("model/")
        yield Finding(
            level=level_of(row.changes_learning and (is_on_runner or not may_be_read)),
            subject=name,
            text=f"{name} has no effect: RLlib does not read it here.",
            measured=f"It is set to {value!r:.80}, in {settings.algorithm} on the new API stack.",
            advice=row.instead,
            figures={"setting": name, "value": value},
            evidence=Pointer(trial=evidence.trial),
        )


def _schedules_in_iterations(evidence: Evidence) -> Iterator[Finding]:
    settings = evidence.settings
    batch = settings.get("_train_batch_size_per_learner") or settings.get("train_batch_size") or 0
    by = "a batch has"
    if is_replay := settings.algorithm in ("DQN", "SAC"):  # its batch is no count of new steps
        batch = settings.get("num_steps_sampled_before_learning_starts") or 0
        by = "learning starts after"
    values = with_lists({name: settings.get(name) for name in _SCHEDULED})
    for name, points in values.items():
        is_schedule = isinstance(points, list) and np.ndim(points) == 2
        if is_schedule and points[-1][0] < batch and points[0][1] != points[-1][1]:
            yield Finding(
                level=level_of(not (is_replay and name == "epsilon")),
                subject=name,
                text=f"The schedule of {name} is over before the first update, and stays at its "
                "last value.",
                measured=f"It ends at step {points[-1][0]:,}, and {by} {batch:,} steps.",
                advice="A schedule counts env steps, and not iterations. Multiply its times.",
                figures={"setting": name, "value": points},
                evidence=Pointer(trial=evidence.trial),
            )


def _from_table(settings: Settings) -> Iterator[Unread]:
    for row in unread_settings.UNREAD:
        defaults = row.default if isinstance(row.default, tuple) else (row.default,)
        is_changed = all(settings.differs(row.name, each) for each in defaults)
        # A user who gives a key in both places gets what was meant.
        is_also_given = settings.get(row.name.replace("model/", _MODEL)) is not None
        is_replaced = row.name.startswith("model/") and is_also_given
        if settings.algorithm in row.algorithms and is_changed and not is_replaced:
            yield row
    for name in settings.parameters:
        if "/" in name and (whole := unread_settings.UNREAD_DICTS.get(name.partition("/")[0])):
            yield whole._replace(name=name)


def _in_this_setup(settings: Settings) -> Iterator[Unread]:
    """Those that RLlib reads, but not beside another setting."""
    wants_gpu = settings.get("num_gpus") == 1 and settings.algorithm != "IMPALA"  # its default
    if wants_gpu and not settings.get("num_gpus_per_learner"):
        yield Unread("num_gpus", 0, (), "Give .learners() num_gpus_per_learner.", False)
    if settings.get("clip_actions") and settings.get("normalize_actions"):
        yield Unread("clip_actions", False, (), "normalize_actions clips them already.", False)
    size = settings.get("_train_batch_size_per_learner")
    in_all = size and size * (settings.get("num_learners") or 1)
    if (
        size
        and settings.algorithm == "PPO"
        and settings.get("train_batch_size") not in (4000, in_all)
    ):
        yield Unread("train_batch_size", 0, (), "train_batch_size_per_learner replaces it.", False)
    for key in ("lstm_use_prev_action", "lstm_use_prev_reward"):
        if settings.get(_MODEL + key):
            yield Unread(_MODEL + key, False, (), unread_settings.PREVIOUS)
    for name in settings.parameters if settings.algorithm == "PPO" else ():
        if re.fullmatch("algorithm_config_overrides_per_module/.*/(gamma|lambda_?)", name):
            yield Unread(name, None, (), "PPO uses one for all modules. Set it in .training().")


def _misspelt(evidence: Evidence) -> Iterator[Unread]:
    settings = evidence.settings
    names = [name for name in settings.parameters if "/" not in name and not name.startswith("_")]
    for name in names:
        meant = unread_settings.OTHER_NAMES.get(name) or _slip_of(name)
        if meant and settings.get(name) not in (None, -1):
            yield Unread(name, None, (), f"Did you mean {meant}?")
    for name in settings.parameters:
        key = name.removeprefix(_MODEL).partition("/")[0]
        known = (*unread_settings.MODEL_KEYS, *unread_settings.ALSO_MODEL_KEYS)
        if name.startswith(_MODEL) and key not in known and not settings.has_own_module:
            near = difflib.get_close_matches(key, known, n=1, cutoff=0.75)
            yield Unread(name, None, (), f"Did you mean {near[0]}?" if near else "Remove it.")
    for module, built in evidence.audited("built").items():
        for key in built[-1]["lost_keys"]:
            fix = f"The spec of {module} has a model_config of its own. Put the key there."
            yield Unread(_MODEL + key, None, (), fix)


def _slip_of(name: str) -> str | None:
    """The common setting from which a name differs by a letter or so."""
    alike = [each for each in unread_settings.COMMON if abs(len(each) - len(name)) <= 1]
    near = difflib.get_close_matches(name, alike, n=1, cutoff=0.8 if len(name) < 8 else 0.9)
    return near[0] if near and name not in unread_settings.COMMON else None
