"""Cuts the learner's batch back into steps, and asks a copy of the module about them."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rllib_tools.audit.samples import Chunk, ModuleStep, Place, as_rows, is_users
from rllib_tools.compat.patches import Batch
from rllib_tools.evaluation.policy.generators import Generators

_MAX_ROWS = 4096
_OTHER_LAYOUT = "The batch's rows are not in the order of its episodes, so they cannot be traced."


class UnreadableError(Exception):
    """The batch has a layout that we do not know. The message says which."""


def read_chunks(
    name: str,
    batch: Batch,
    episodes: list[tuple[SingleAgentEpisode, tuple[Place, int, int] | None]],
    module: Any,
    version: int,
    facts: dict[str, Any],
) -> list[Chunk]:
    """Reads the first rows of one module's batch.

    Args:
        episodes: Each as the connectors left it, with its place, length and trace before them.
        module: The learner's, or None if no forward pass is wanted.
        facts: Gets what the forward passes show about the module.
    """
    rewards = batch.get(Columns.REWARDS)
    if rewards is None or Columns.OBS not in batch or Columns.TERMINATEDS not in batch:
        raise UnreadableError("The batch lacks RLlib's usual columns.")
    # A recurrent module gets each episode in sequences of one length, padded with zeros.
    width = rewards.shape[1] if Columns.SEQ_LENS in batch else 1
    sizes = [math.ceil(len(episode) / width) * width for episode, _ in episodes]
    num_rows = math.prod(rewards.shape)
    if sum(sizes) != num_rows:
        raise UnreadableError(_OTHER_LAYOUT)

    def column(values: Any) -> np.ndarray | None:
        return None if values is None else as_rows(values, num_rows).get("obs")

    inputs = as_rows(batch[Columns.OBS], num_rows)
    passes = {} if module is None else _forward_passes(module, batch, facts)
    names = Columns.REWARDS, Columns.TERMINATEDS, Columns.ACTION_LOGP, Columns.VALUE_TARGETS
    columns = {key: column(batch.get(key)) for key in (*names, "n_step")}
    columns |= {key: column(values) for key, values in passes.items()}

    def part(key: str, first: int, count: int) -> Any:
        values = columns.get(key)
        return None if values is None else values[first : first + count, 0]

    chunks = []
    for (episode, origin), first in zip(episodes, np.cumsum([0, *sizes]), strict=False):
        if origin is None or first >= _MAX_ROWS:
            continue
        start, length, trace = origin
        outputs, log_probs = columns.get("outputs"), part("log_probs", first, length)
        drawn = part("drawn", first, length)
        steps = [
            ModuleStep(
                name,
                trace,
                {key: rows[first + t] for key, rows in inputs.items()},
                None if outputs is None else outputs[first + t],
                None if log_probs is None else float(log_probs[t]),
                None if drawn is None else float(drawn[t]),
            )
            for t in range(length)
        ]
        num_summed = part("n_step", first, 1)
        chunks.append(
            Chunk(
                start=start,
                steps=steps,
                rewards=part(Columns.REWARDS, first, length),
                terminated=part(Columns.TERMINATEDS, first, length) > 0,
                version=version,
                num_summed=1 if num_summed is None else int(num_summed[0]),
                used_log_probs=part(Columns.ACTION_LOGP, first, length),
                values=part("values", first, length + 1) if len(episode) > length else None,
                value_targets=part(Columns.VALUE_TARGETS, first, length),
            )
        )
    return chunks


def _forward_passes(module: Any, batch: Batch, facts: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Runs a copy of the module on copies of the batch, so that training sees no trace of it."""

    def own_batch() -> Batch:
        clone: Batch = tree.map_structure(
            lambda leaf: leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf, batch
        )
        return clone

    found = {}
    with torch.no_grad(), Generators().in_use(), _class_counters_kept(module):
        try:
            twin = copy.deepcopy(module)
            first, second = (twin.forward_train(own_batch()) for _ in range(2))
        except Exception as error:
            facts["obstacle"] = f"A copy of the module could not be run: {error!r:.100}."
            return {}
        outputs = first.get(Columns.ACTION_DIST_INPUTS)
        if isinstance(outputs, torch.Tensor):
            found["outputs"] = outputs
            facts["is_random"] = not _is_close(outputs, second[Columns.ACTION_DIST_INPUTS])
            facts["noisy_layers"] = _layers_that_differ_in_training(twin)
            # A module may need a batch as a runner gives it, or have a distribution of its own.
            with contextlib.suppress(Exception):
                distribution = twin.get_train_action_dist_cls().from_logits(outputs)
                found["log_probs"] = distribution.logp(batch[Columns.ACTIONS])
                found["drawn"] = distribution.logp(distribution.sample())
            with contextlib.suppress(Exception):
                explored = twin.forward_exploration(own_batch())[Columns.ACTION_DIST_INPUTS]
                facts["passes_differ"] = not _is_close(outputs, explored)
        if isinstance(twin, ValueFunctionAPI) and Columns.VALUE_TARGETS in batch:
            values: Any = twin.compute_values(own_batch())
            targets = batch[Columns.VALUE_TARGETS]
            if values.shape != targets.shape:
                facts["value_shapes"] = [list(values.shape), list(targets.shape)]
            elif _is_close(values, twin.compute_values(own_batch())):
                found["values"] = values
    return found


@contextlib.contextmanager
def _class_counters_kept(module: torch.nn.Module) -> Iterator[None]:
    """A copy shares its class with the module, and the class may count calls for a warm-up."""
    kinds = {kind for part in module.modules() for kind in type(part).__mro__ if is_users(kind)}
    numbers = [
        (kind, name, value)
        for kind in kinds
        for name, value in vars(kind).items()
        if isinstance(value, int | float)
    ]
    try:
        yield
    finally:
        for kind, name, value in numbers:
            if getattr(kind, name) is not value:
                setattr(kind, name, value)


def _is_close(one: torch.Tensor, other: Any) -> bool:
    return one.shape == other.shape and torch.allclose(one, other, 1e-3, 1e-5, equal_nan=True)


def _layers_that_differ_in_training(module: torch.nn.Module) -> list[str]:
    """Dropout and batch norm. RLlib leaves them in training mode on runners too."""
    return [
        f"{name} ({type(layer).__name__})"
        for name, layer in module.named_modules()
        if layer.training and getattr(layer, "p", 1) != 0
        if any(kind in type(layer).__name__ for kind in ("Dropout", "BatchNorm"))
    ]
