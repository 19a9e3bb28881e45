"""Exports a checkpoint's policy to ONNX, once the file is shown to act as the checkpoint does."""

import contextlib
import io
import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from rllib_tools.analysis.query.players import Player
from rllib_tools.analysis.query.reader import read_episodes
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.normalisation import Moments
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint, load_checkpoint
from rllib_tools.evaluation.checkpoints.finding import CheckpointPath
from rllib_tools.evaluation.checkpoints.playing import Job, play_checkpoint
from rllib_tools.evaluation.options import EvaluationOptions
from rllib_tools.evaluation.shipping.graph import Graph
from rllib_tools.evaluation.shipping.parts import Parts, normaliser_of, parts_of, scale_of
from rllib_tools.output.folder import Folder
from rllib_tools.support import imports
from rllib_tools.support.arguments import listing, suggestion
from rllib_tools.support.quiet import logging_only

_NUM_EPISODES, _MAX_STEPS = 10, 500
# Of the range of a continuous action, or of its size if it has no range.
TOLERANCE = 1e-5


@dataclass(frozen=True)
class Exported:
    """The bytes of a proven ONNX file, and what it was proven on."""

    data: bytes
    inputs: list[str]
    outputs: list[str]
    num_steps: int
    num_episodes: int


def export_onnx(
    path: CheckpointPath, player: Player | None, env: str | None, values: Mapping[str, Any] | None
) -> Exported:
    """Raises ValueError if a part cannot go into the graph, or if the graph acts differently."""
    runtime = imports.need("onnxruntime", "onnx")
    imports.need("onnxscript", "onnx")
    parts = parts_of(load_checkpoint(path))
    moments = normaliser_of(parts, "Use `load_policy` with normalise=False.")
    if not parts.config.is_multi_agent:  # so that a connector is refused before anything is played
        Graph(parts, None, parts.module, moments)
    played = _play(parts.checkpoint, env, values)
    agents, name = _side(parts, played, player)
    graph = Graph(parts, agents[0], parts.module if name is None else parts.module[name], moments)
    own = played
    if name is not None:
        own = [e.agent(a) for e in played for a in agents if _module_of(e, a) == name]
    own = [each for each in own if each.length]
    data = _as_onnx(graph, graph.feed([own[0].observations[0]] * 2))
    session = runtime.InferenceSession(data, providers=["CPUExecutionProvider"])
    for episode in own:
        _prove(session, graph, episode, parts.action_spaces[agents[0]], moments)
    return Exported(data, graph.inputs, graph.outputs, sum(e.length for e in own), len(played))


def _play(checkpoint: Checkpoint, env: str | None, values: Any) -> list[Episode]:
    with tempfile.TemporaryDirectory() as folder:
        fields = ["observations", "actions"]
        job = Job(
            episodes=_NUM_EPISODES,
            explore=False,
            env=env,
            env_config=values,
            name="proof",
            num_env_runners=0,
            num_envs=None,
            options=EvaluationOptions(max_steps=_MAX_STEPS, fields=fields, output_dir=folder),
        )
        with logging_only("rllib_tools", logging.ERROR):  # a cut is no matter here
            play_checkpoint(checkpoint, job, Folder.at(folder))
        return list(read_episodes(folder))


def _module_of(episode: Episode, agent: Any) -> str | None:
    return (episode.agents or {}).get(agent, {}).get("module")


def _side(parts: Parts, played: list[Episode], player: Player | None) -> tuple[list[Any], Any]:
    """The agents that the file is to play, and their module. For a single agent both are None."""
    if not parts.config.is_multi_agent:
        if player is not None and player.name != "default_policy":
            raise ValueError(f"The checkpoint has one agent. Leave out --{player.kind}.")
        return [None], None
    pairs = {
        (a, _module_of(e, a)): None for e in played for a in e.agents or () if _module_of(e, a)
    }
    known = [str(pair[player is None or player.kind == "module"]) for pair in pairs]
    chosen = [p for p, name in zip(pairs, known, strict=True) if not player or name == player.name]
    modules = {module for _, module in chosen}
    if player is not None and not chosen:
        raise ValueError(f"The {player} played in no episode. {suggestion(player.name, known)}")
    if len(modules) > 1:
        raise ValueError(
            f"A file holds one module. Give --module {listing(sorted(map(str, modules)))}."
        )
    agents = [agent for agent, _ in chosen]
    filters = [own for key, own in parts.states.items() if key.name == "MeanStdFilter"]
    if len({fingerprint([own.get(agent) for own in filters]) for agent in agents}) > 1:
        raise ValueError(
            f"MeanStdFilter has other statistics for each of {listing(map(str, agents), 5)}. "
            "Export a file for each, with --agent."
        )
    return agents, modules.pop()


def _as_onnx(graph: Graph, example: dict[str, np.ndarray]) -> bytes:
    tensors = tuple(map(torch.as_tensor, example.values()))
    batch = torch.export.Dim("batch")
    try:
        with _quietly(), _free_lengths(graph):
            program: Any = torch.onnx.export(
                graph,
                tensors,
                input_names=graph.inputs,
                output_names=graph.outputs,
                dynamic_shapes=(tuple({0: batch} for _ in tensors),),
                dynamo=True,
                verbose=False,
            )
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ValueError(
            f"torch cannot export {type(graph.module).__name__}: {cause:.200} Use `load_policy`."
        ) from error
    model = program.model_proto
    if not all(each.type.tensor_type.shape.dim[0].dim_param for each in model.graph.input):
        raise ValueError(
            f"{type(graph.module).__name__} turns the batch's size into a Python number, so its "
            "graph would take only one size. Use `tensor.shape[0]` there, or `load_policy`."
        )
    return bytes(model.SerializeToString())


@contextlib.contextmanager
def _free_lengths(graph: Graph) -> Iterator[None]:
    """Python's `len(tensor)`, as in RLlib's `free_log_std`, would fix the size of the batch."""

    def length(sized: Any) -> Any:
        return sized.shape[0] if torch.is_tensor(sized) else len(sized)

    files = {sys.modules.get(type(part).__module__) for part in graph.module.modules()}
    with contextlib.ExitStack() as stack:
        for file in filter(None, files):
            if not file.__name__.startswith("torch.") and "len" not in vars(file):
                vars(file)["len"] = length
                stack.callback(vars(file).pop, "len")
        yield


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Also stops distributions from checking their values, on which a graph cannot branch."""
    torch.distributions.Distribution.set_default_validate_args(False)
    try:
        with warnings.catch_warnings(), logging_only("torch", logging.CRITICAL):
            warnings.simplefilter("ignore")
            with contextlib.redirect_stderr(io.StringIO()):
                yield
    finally:
        torch.distributions.Distribution.set_default_validate_args(__debug__)


def _prove(session: Any, graph: Graph, episode: Episode, space: Any, moments: Any) -> None:
    structure = get_base_struct_from_space(space)
    state: dict[str, np.ndarray] = {}
    for step in range(episode.length):
        given = graph.feed([_as_the_env_gave(episode, step, moments)]) | state
        outputs = session.run(graph.outputs, given)
        state = {"state_in": outputs.pop()} if graph.state_size else {}
        recorded = tree.flatten_up_to(structure, episode.actions[step])
        for own, ours, theirs in zip(tree.flatten(structure), outputs, recorded, strict=True):
            if not _is_same(own, ours[0], np.asarray(theirs)):
                raise ValueError(
                    f"The graph does not act as the checkpoint does, so no file was written. With "
                    f"seed {episode.seed}, at step {step + 1}, it gives {ours[0]} for {theirs}. "
                    "The module may draw random numbers, or leave torch. Use `load_policy`."
                )


def _as_the_env_gave(episode: Episode, step: int, moments: Moments | None) -> Any:
    """A record has the observation as a wrapper within the env has normalised it."""
    observation = episode.observations[step]
    if moments is None or "observations" not in (episode.normalisation or {}):
        return observation
    return np.asarray(observation, float) * scale_of(moments) + moments["mean"]


def _is_same(space: Any, ours: np.ndarray, theirs: np.ndarray) -> bool:
    if not isinstance(space, spaces.Box) or ours.dtype.kind != "f":
        return bool(np.array_equal(ours, theirs))
    width = space.high.astype(float) - space.low
    scale = np.where(np.isfinite(width), width, 1 + np.abs(theirs))
    return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= TOLERANCE * scale).all())
