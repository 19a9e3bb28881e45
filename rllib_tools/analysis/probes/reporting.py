"""Stores the episodes and measurements of experiments at once, so that a crash loses none."""

import json
import uuid
from collections.abc import Sequence
from typing import IO, Any

import cloudpickle

from rllib_tools.analysis.replay.envs import Recipe
from rllib_tools.episodes import incidents
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.fingerprint import fingerprint
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.output.episode_files import Stamp, env_file, publish_episodes
from rllib_tools.output.folder import Folder, iteration_name

# The label of the episodes that only show a finding.
EVIDENCE = "evidence"
_MAX_INCIDENTS = 5


class Report:
    """Writes episodes into a folder, and measurements as lines of JSON into a journal."""

    def __init__(self, folder: Folder, journal: IO[str], recipe: Recipe) -> None:
        self._folder, self._journal, self._recipe = folder, journal, recipe
        self._said: set[str] = set()
        self._num_incidents = 0

    def has_said(self, about: str) -> bool:
        return about in self._said

    def say(self, about: str, episodes: Sequence[Episode] = (), **figures: Any) -> None:
        """Notes a measurement, and stores the episodes that show it."""
        self._said.add(about)
        # One episode may show several things, and each needs an id of its own.
        shown = [
            with_fields(each, episode_id=str(uuid.uuid4()), incident=None) for each in episodes
        ]
        self._write(f"{EVIDENCE} {uuid.uuid4().hex[:4]}", shown)
        ids = [each.episode_id for each in shown]
        print(
            json.dumps({"about": about, "episodes": ids, **figures}), file=self._journal, flush=True
        )

    def evaluation(self, policy: str, played: list[Episode]) -> None:
        for episode in played:
            if episode.incident:
                self.keep(episode)
        self._write(policy, [each for each in played if not each.incident])

    def keep(self, incident: Episode) -> None:
        self._num_incidents += 1
        if self._num_incidents <= _MAX_INCIDENTS:
            stem = f"{iteration_name(0)}_{incident.incident}"
            self._write(str(incident.baseline), [incident], incidents.FOLDER, stem)

    def _write(
        self, label: str, episodes: list[Episode], within: str = "episodes", stem: str | None = None
    ) -> None:
        if not episodes:
            return
        # A policy's episodes and its incidents are one run, also after a new process has begun.
        stamp = Stamp(f"run-{fingerprint([self._folder.path, label])[:12]}", "default", 0)
        shared = {"label": label, "condition": "", "iteration": 0, "num_missing": 0}
        shared |= dict.fromkeys(("num_played", "num_written"), len(episodes))
        shared["evaluation_id"] = str(uuid.uuid4())
        stamped = (stamp.on(each, index=index, **shared) for index, each in enumerate(episodes))
        parts = (part for each in stamped for part in record.encode(each, Encoder()))
        publish_episodes(self._folder / within, stem or iteration_name(0), parts, None)
        kept = self._folder / str(env_file(stamp.run_id, episodes[0].env_digest))
        kept.parent.write(kept.name, cloudpickle.dumps(vars(self._recipe)))
