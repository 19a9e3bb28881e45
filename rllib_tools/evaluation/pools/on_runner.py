"""The env runner's side of a recorded evaluation."""

import contextlib
import traceback
from dataclasses import dataclass

from rllib_tools.capture import messages
from rllib_tools.capture.env_pickle import pickle_env
from rllib_tools.capture.listener import Assignment
from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.compat.types import Result, Runner
from rllib_tools.episodes import normalisation
from rllib_tools.evaluation.policy.held_connectors import HeldConnectors
from rllib_tools.evaluation.policy.policy_outputs import PolicyRecorder
from rllib_tools.evaluation.policy.policy_state import (
    PolicyState,
    lacking_state,
    seed_action_spaces,
)
from rllib_tools.evaluation.pools.assigner import BatchAssigner, InterruptionError
from rllib_tools.evaluation.pools.batch import EvaluationSpec, PlayedEpisodes, Ready
from rllib_tools.evaluation.pools.hangs import watching_for_hangs

_PREPARED = "_rllib_tools_prepared_for"


@dataclass(frozen=True)
class _Prepared:
    """What a runner holds between `prepare` and `finish`."""

    evaluation_id: str
    connectors: HeldConnectors
    recorder: PolicyRecorder | None
    kept_envs: set[str]
    normalisation: normalisation.Statistics


def prepare(runner: Runner, spec: EvaluationSpec, policy: PolicyState) -> Ready:
    """Loads the policy into a runner, for the evaluation that `spec` describes."""
    tap = Tap.of(runner)
    adapter = tap.attach()
    if getattr(runner, _PREPARED, None) is not None:
        # The last evaluation gave up on this runner, and what it logged then is not ours.
        finish(runner)
    refusal = lacking_state(runner, policy)
    if refusal is not None:
        return Ready(0, 0, refusal)
    policy.load_modules(runner)
    if spec.seed is not None:
        seed_action_spaces(runner, spec.seed)
    connectors = HeldConnectors(runner, policy.connectors, tap.listeners.warn)
    recorder = PolicyRecorder(tap, policy.weights) if spec.policy_outputs else None
    kept_envs = set(spec.kept_envs)
    prepared = _Prepared(spec.evaluation_id, connectors, recorder, kept_envs, policy.normalisation)
    setattr(runner, _PREPARED, prepared)
    if spec.fresh_envs or connectors.may_drift or not adapter.refills:
        return Ready(runner.num_envs, max_batch=runner.num_envs)
    # RLlib holds all episodes of a `sample()` call in memory, so a batch is kept small.
    return Ready(runner.num_envs, max_batch=max(4, 2 * runner.num_envs))


def finish(runner: Runner) -> Result:
    """Ends a runner's evaluation, and returns what it logged."""
    prepared = getattr(runner, _PREPARED, None)
    if prepared is not None:
        prepared.connectors.release()
    setattr(runner, _PREPARED, None)
    logged: Result = runner.get_metrics()
    return logged


def play(runner: Runner, spec: EvaluationSpec, assignments: list[Assignment]) -> PlayedEpisodes:
    """Plays these episodes. If the env fails, returns those that were finished by then."""
    prepared = getattr(runner, _PREPARED, None)
    if prepared is None or prepared.evaluation_id != spec.evaluation_id:
        raise RuntimeError("the runner was restarted, and has lost the weights")
    tap = Tap.of(runner)
    if spec.fresh_envs:
        tap.renew_env()
    prepared.connectors.set_back()
    # For each batch, since the env may have been built anew.
    frozen = normalisation.freeze(tap.env, prepared.normalisation)
    assigner = BatchAssigner(tap, spec, assignments, frozen)
    if spec.keep_env and tap.env_digest not in prepared.kept_envs:
        prepared.kept_envs.add(tap.env_digest)
        pickled = tap.listeners.guard(pickle_env, tap)
        if pickled is not None:
            assigner.batch.envs[tap.env_digest] = pickled
    with contextlib.ExitStack() as stack:
        stack.enter_context(watching_for_hangs(tap, exits=spec.exits_when_hung))
        if prepared.recorder is not None:
            stack.enter_context(tap.listeners.holding(prepared.recorder.with_outputs))
            stack.enter_context(prepared.recorder.watching())
        _sample(tap, assigner, len(assignments))
    batch = assigner.batch
    if batch.problem and assigner.failed_in_reset and assignments[0].seed is not None:
        batch.problem += (
            f" in reset(seed={assignments[0].seed}). If it does not take that seed, choose "
            "others, as with RecordEvaluation(seed=0), or none with seed=None."
        )
    if runner.num_envs > 1:
        prepared.connectors.check_drift()
    for played in batch.played:
        agents = played.summary.agents or {}
        prepared.connectors.check_agents(agent for agent, own in agents.items() if own["length"])
    tap.flush()
    batch.unstarted = list(assigner.queue)
    batch.messages = messages.take(runner.metrics)
    return batch


def _sample(tap: Tap, assigner: BatchAssigner, count: int) -> None:
    runner = tap.runner
    tap.assigner = assigner
    tap.listeners.active.append(assigner)
    try:
        runner.sample(num_episodes=count)
    except InterruptionError:
        pass
    except Exception:
        if tap.attach().failure is not None:
            runner.make_env()
        elif not runner.worker_index:
            raise  # a bug in the user's callback, which RLlib's own loop would raise too
        else:
            assigner.interrupt(traceback.format_exc())
    finally:
        tap.assigner = None
        tap.listeners.active.remove(assigner)
        for slot in tap.attach().slots:
            slot.assign(None)
        private.drop_finished_episodes(runner)
