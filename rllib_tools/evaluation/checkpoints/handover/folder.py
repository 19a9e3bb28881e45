"""The folder of one handover: the episode itself, and each of its branches."""

import math
import uuid

from rllib_tools.analysis.query.metrics import RETURN, SUCCESS, Metric
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.players import Player
from rllib_tools.analysis.replay.playback import last_step
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.incidents import CRASHES, headline
from rllib_tools.evaluation.checkpoints.checkpoint import Checkpoint
from rllib_tools.evaluation.checkpoints.handover.result import Branch
from rllib_tools.evaluation.checkpoints.playing import stamp_of_player
from rllib_tools.evaluation.checkpoints.variations import varied_in
from rllib_tools.output.episode_files import publish_episodes
from rllib_tools.output.folder import Folder
from rllib_tools.output.user_files import new_folder_in
from rllib_tools.runs.names import RECORDED, Label
from rllib_tools.support.paths import PathLike, describe
from rllib_tools.support.policies import Baseline
from rllib_tools.support.progress import untracked


class BranchFolder:
    """Writes branches as ordinary episodes, and reads their outcomes as any metric is read.

    Args:
        metric: None means success if the env reports it, and else the return. If the episode
            crashed, None means whether a branch avoids crashing. `branches` settles it.
    """

    def __init__(
        self,
        output: "PathLike | None",
        original: Episode,
        checkpoint: Checkpoint,
        baseline: Baseline | None,
        metric: Metric | None,
        player: Player | None,
    ) -> None:
        if output is None:
            output = new_folder_in("handovers")
        self.path = describe(output)
        self.metric = metric
        self._folder = Folder.at(output)
        if self._folder.files():
            raise ValueError(f"{self.path} is not empty. Give -o a new folder for the branches.")
        self._folder.check_writable()
        self._original = original
        self._checkpoint, self._baseline = checkpoint, baseline
        self._player = player
        self._judges_crashes = metric is None and original.incident in CRASHES
        self._crashes: dict[int, str] = {}

    def add_original(self) -> None:
        """Writes the episode itself, as the branch that took over after its end."""
        original = self._original
        self._write(
            original,
            last_step(original),
            RECORDED,
            stem=RECORDED,
            checkpoint=original.checkpoint,
            env_steps_trained=original.env_steps_trained,
            episode_id=original.episode_id or str(uuid.uuid4()),
        )

    def add(self, step: int, branch: Episode) -> None:
        self._write(
            branch,
            step,
            f"step {step}",
            stem=f"step_{step:06d}",
            **stamp_of_player(self._checkpoint, self._baseline),
            rng_state=self._original.rng_state,
            source=self._original.source,
        )

    def branches(self) -> list[Branch]:
        """The branches written so far, sorted by step. The last is the episode itself."""
        episodes = Episodes(self._folder.uri, untracked, strict=True, player=self._player)
        entries = sorted(episodes.stored, key=lambda entry: entry.branched_at)
        if self._judges_crashes:
            values = {entry: float(entry.incident not in CRASHES) for entry in entries}
        else:
            if self.metric is None:
                has_success = self._player is None and episodes.success(entries) is not None
                self.metric = SUCCESS if has_success else RETURN
            scores = episodes.scores(entries, self.metric).values
            values = {e: value for e, value in scores.items() if e.incident not in CRASHES}
        return [
            Branch(
                step=entry.branched_at,
                outcome=values.get(entry, math.nan),
                episode_id=entry.episode_id,
                incident=self._crashes.get(entry.branched_at),
            )
            for entry in entries
        ]

    def _write(self, episode: Episode, step: int, name: str, stem: str, **fields: object) -> None:
        """Writes an episode as a separate run, so that no table averages over branches."""
        if episode.incident in CRASHES:
            self._crashes[step] = headline(episode)
        stamp = self._checkpoint.new_stamp()
        condition = Label.of(self._original, has_name=False).condition
        stamped = stamp.on(
            episode,
            label=f"{name} {condition}".strip(),
            condition=condition,
            varied=varied_in(self._original),  # a replay finds the env's config by these
            evaluation_id=str(uuid.uuid4()),
            index=0,
            num_played=1,
            num_written=1,
            num_missing=0,
            params_digest=None,
            branched_from=self._original.episode_id or "unknown",
            branched_at=step,
            **fields,
        )
        publish_episodes(self._folder / "episodes", stem, record.encode(stamped, Encoder()), None)
