"""`RecordEvaluation`."""

import math
import secrets
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rllib_tools import checks, compat
from rllib_tools.capture.slot import Ticket
from rllib_tools.episodes.episode import STEP_FIELDS, Episode
from rllib_tools.episodes.record import MAX_LENGTH, SUMMARY_FIELDS
from rllib_tools.episodes.values import Encoder
from rllib_tools.evaluation import metrics
from rllib_tools.evaluation.outbox import Outbox, Shipment, Spool
from rllib_tools.evaluation.play import Order
from rllib_tools.evaluation.policy_state import PolicyState
from rllib_tools.evaluation.settings import check_settings
from rllib_tools.evaluation.staging import open_crew
from rllib_tools.evaluation.starts import Start, compare_starts
from rllib_tools.log import logger
from rllib_tools.output.compression import check_compression
from rllib_tools.paths import PathLike, absolute
from rllib_tools.reprs import describe_options
from rllib_tools.run import OLD_API_STACK, Run, timestamp


class Ledger:
    """What `RecordEvaluation` keeps for one run.

    Attributes:
        latest: The latest evaluation, if that was to be written.
        played: The policy of the latest evaluation.
        starts: How each seed of the latest evaluation began.
    """

    def __init__(self, run: Run) -> None:
        self.outbox = Outbox()
        self.latest: Shipment | None = None
        self.checked = False
        self.num_manual = 0
        self.played: PolicyState | None = None
        self.starts: dict[int, Start] = {}
        self._run = run
        self._upcoming: PolicyState | None = None
        run.before_iteration(self._take_policy_early)
        run.at_stop(self.outbox.close)

    def take_policy(self) -> PolicyState:
        early, self._upcoming = self._upcoming, None
        self.played = early if early and self._run.is_inside_train else PolicyState.of(self._run)
        return self.played

    def _take_policy_early(self) -> None:
        """Once a parallel evaluation has begun, training is changing the policy."""
        algorithm = self._run.algorithm
        config, interval = algorithm.config, algorithm.config.evaluation_interval
        due = interval and (algorithm.iteration + 1) % interval == 0
        if due and config.evaluation_parallel_to_training:
            self._upcoming = PolicyState.of(self._run)

    @classmethod
    def of(cls, run: Run) -> "Ledger":
        return run.part("ledger", lambda: cls(run))


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordEvaluation:
    """A `custom_evaluation_function` that plays fair, seeded episodes and writes them down.

    Args:
        seed: Episode i is reset with `seed + i`. "fresh" draws new seeds for each evaluation,
            and None leaves the env's generator alone.
        max_steps: An episode is cut after this many steps.
        fields: Which of "observations", "actions", "rewards", "infos" and "env_config" to write.
            By default the first four. The summary always is.
        write_every: Writes only each Nth evaluation.
        write_episodes: Writes only the first N episodes. All count in the metrics.
        compression: None, "gzip" or "zstd".
        writer: A function from a folder to an RLlib `OutputWriter`, in place of `JsonlWriter`.
        output_dir: Replaces the run folder. Under Tune each trial gets a subfolder.
        fresh_envs: Builds the env anew for each episode, for envs that keep state between them.
    """

    seed: int | Literal["fresh"] | None = 1_000_000
    max_steps: int = 100_000
    fields: Sequence[str] | None = None
    write_every: int = 1
    write_episodes: int | None = None
    compression: Literal["gzip", "zstd"] | None = None
    writer: Callable[[str], Any] | None = None
    output_dir: "PathLike | None" = None
    fresh_envs: bool = False

    def __new__(cls, *args: Any, **options: Any) -> Any:
        # Given the class instead of an instance, RLlib calls it with the algorithm and the group.
        if len(args) == 2 and hasattr(args[0], "eval_env_runner_group"):
            return cls()(*args)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        own = vars(self)
        if isinstance(self.seed, str):
            checks.one_of("seed", self.seed, ("fresh",))
        elif self.seed is not None:
            own["seed"] = checks.whole_number("seed", self.seed, least=0)
        if checks.whole_number("max_steps", self.max_steps) > MAX_LENGTH:
            raise ValueError(f"max_steps must be {MAX_LENGTH:,} or less, not {self.max_steps:,}.")
        checks.whole_number("write_every", self.write_every)
        if self.write_episodes is not None:
            checks.whole_number("write_episodes", self.write_episodes, least=0)
        if self.fields is not None:
            own["fields"] = checks.strings("fields", self.fields, "['actions', 'rewards']")
            for name in self.fields:
                checks.one_of("fields", name, (*STEP_FIELDS, *SUMMARY_FIELDS))
        check_compression(self.compression)
        checks.flag("fresh_envs", self.fresh_envs)
        if self.writer is not None and not callable(self.writer):
            raise TypeError(
                "writer must be a function from a folder to an OutputWriter, as in "
                f"writer=lambda folder: JsonWriter(folder), not {self.writer!r}."
            )
        if self.writer is not None and self.compression is not None:
            raise ValueError("compression is for the default writer. Set it on your own writer.")
        if self.output_dir is not None:
            own["output_dir"] = absolute(self.output_dir, "output_dir")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe_options(self)})"

    def __call__(
        self, algorithm: Any = None, eval_workers: Any = None
    ) -> tuple[dict[str, Any], int, int]:
        if algorithm is None:  # the old API stack passes no arguments
            raise ValueError(OLD_API_STACK)
        run = Run.of(algorithm)
        self._check_setup(run)
        ledger = Ledger.of(run)
        policy = ledger.take_policy()
        stamp: dict[str, Any] = {
            "run_id": run.run_id,
            "trial": run.trial,
            "evaluation_id": str(uuid.uuid4()),
            "iteration": run.iteration,
            "env_steps_trained": policy.env_steps,
            "resumed_from": run.resumed_from,
            "resumed_at": run.resumed_at,
        }
        limit = math.inf if self.write_episodes is None else self.write_episodes
        fields = frozenset(STEP_FIELDS if self.fields is None else self.fields)
        write_below = limit if self._is_due(run) else 0
        order = Order(
            stamp["evaluation_id"], fields, write_below, self.compression, self.fresh_envs
        )

        episodes: list[Episode] = []
        starts: dict[int, Start] = {}
        spool = Spool()
        num_planned = 0
        with open_crew(run, order, policy) as crew:
            for tickets in self._rounds(algorithm.config, episodes):
                num_planned += len(tickets)
                for batch in crew.deal(tickets):
                    for parcel in batch.mail:
                        run.receive(parcel)
                    for played in batch.played:
                        episodes.append(played.summary)
                        if played.summary.seed is not None:
                            starts[played.summary.seed] = played.start
                        if played.steps is not None:
                            spool.add(played.summary.index or 0, played.steps)
            logged = crew.finish()
        episodes.sort(key=lambda episode: episode.index or 0)

        num_missing = num_planned - len(episodes)
        stamp.update(num_played=len(episodes), num_missing=num_missing)
        self._write(run, order, episodes, spool, stamp)
        compare_starts(ledger.starts, starts, run.warn, fresh_envs=self.fresh_envs)
        ledger.starts = starts
        self._complain(run, episodes, num_missing, crew.problem)
        faults = {"num_episodes_missing": num_missing, **ledger.outbox.faults()}
        metrics.report(algorithm, episodes, logged, faults)
        # RLlib ignores these three, but up to Ray 2.54 it refuses an empty dict or a zero.
        env_steps = sum(episode.length for episode in episodes)
        agent_steps = sum(map(metrics.agent_steps, episodes))
        return {"num_episodes": len(episodes)}, max(1, env_steps), max(1, agent_steps)

    def _check_setup(self, run: Run) -> None:
        ledger = Ledger.of(run)
        if ledger.checked:
            return
        check_settings(run.algorithm.config)
        group = run.algorithm.eval_env_runner_group
        if group is not None and recorder_of(run.algorithm.config) is not None:
            # The policy state replaces it, and it raises on an agent that only training has.
            group.sync_env_runner_states = lambda **_: None
        if self.write_episodes != 0:
            run.folder(self.output_dir).check_writable()
        ledger.checked = True

    def _is_due(self, run: Run) -> bool:
        """Counts by iteration where it can, so that a restore does not shift the count."""
        interval = run.algorithm.config.evaluation_interval
        if interval and run.is_inside_train:
            return bool(run.iteration // interval % self.write_every == 0)
        ledger = Ledger.of(run)
        ledger.num_manual += 1
        return ledger.num_manual % self.write_every == 0

    def _rounds(self, config: Any, played: list[Episode]) -> Iterator[list[Ticket]]:
        """Yields the episodes to play. With the timesteps unit that depends on those so far."""
        first = secrets.randbelow(2**30) + 2**21 if self.seed == "fresh" else self.seed

        def tickets(start: int, count: int) -> list[Ticket]:
            indices = range(start, start + count)
            return [
                Ticket(i, None if first is None else int(first) + i, self.max_steps)
                for i in indices
            ]

        if config.evaluation_duration_unit == "episodes":
            yield tickets(0, config.evaluation_duration)
            return
        by_agent = config.count_steps_by == "agent_steps"
        start, count = 0, 1
        while count > 0:
            yield tickets(start, count)
            start += count
            if len(played) < start:
                return
            steps = sum(metrics.agent_steps(e) if by_agent else e.length for e in played)
            # At most twice as many as so far: a few short episodes are a poor guide.
            count = min(
                start, math.ceil((config.evaluation_duration - steps) * start / max(1, steps))
            )

    def _write(
        self, run: Run, order: Order, episodes: list[Episode], spool: Spool, stamp: dict[str, Any]
    ) -> None:
        ledger = Ledger.of(run)
        due = [episode for episode in episodes if (episode.index or 0) < order.write_below]
        kept = [episode for episode in due if episode.index in spool]
        if len(kept) < len(due):
            ledger.outbox.num_episodes_lost += len(due) - len(kept)
            logger.error(
                "%d evaluation episodes are too large to hold or write.", len(due) - len(kept)
            )
        ledger.latest = None
        if not kept:
            ledger.outbox.send()
            return
        stamp = {**stamp, "num_written": len(kept), "written_at": timestamp()}
        encoder = Encoder()
        for episode in kept:
            encoder.encode(episode.env_config, "env_config")
        run.warn.each(encoder.warnings())
        summaries = [episode._with(**stamp) for episode in kept]
        folder = run.folder(self.output_dir) / "episodes"
        ledger.latest = Shipment(
            stamp["iteration"], summaries, spool, folder, self.compression, self.writer
        )
        ledger.outbox.add(ledger.latest)

    def _complain(
        self, run: Run, episodes: list[Episode], num_missing: int, problem: str | None
    ) -> None:
        if any(episode.ending == "cut" for episode in episodes):
            run.warn(
                "cut",
                f"An evaluation episode was cut at max_steps={self.max_steps}. Give the env a "
                "time limit, or raise RecordEvaluation(max_steps=...).",
            )
        if num_missing:
            logger.error(
                "The evaluation of iteration %d is short: %d episodes were played and %d could "
                "not be. Its figures cover only those played. The last cause: %s",
                run.iteration,
                len(episodes),
                num_missing,
                problem or "no runner was left",
            )
        skipped = compat.count_skipped_evaluations(run.algorithm, not episodes)
        limit = getattr(run.algorithm.config, "evaluation_error_after_n_consecutive_skips", None)
        if limit is not None and skipped >= limit:
            raise RuntimeError(
                f"{skipped} evaluations in a row played no episode. To train on regardless, set "
                "evaluation_error_after_n_consecutive_skips=None. The last cause: "
                f"{problem or 'no runner was left'}"
            )


def recorder_of(config: Any) -> RecordEvaluation | None:
    function = config.custom_evaluation_function
    function = RecordEvaluation() if function is RecordEvaluation else function
    return function if isinstance(function, RecordEvaluation) else None
