"""What a replay finds. Both the text and the JSON are made from these."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from rllib_tools.analysis import text
from rllib_tools.analysis.difference import Difference
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.incidents import headline


@dataclass(frozen=True)
class EpisodeReplay:
    """How the replay of one episode went.

    Attributes:
        incident: What went wrong in the episode, if it is an incident.
        cause, advice: Why it is not confirmed, and what to do. For a segfault, the env's line.
        video: What its video shows, "rendered" or "observations", if one was made.
    """

    trial: str
    iteration: int | None
    index: int | None
    seed: int | None
    episode_id: str | None
    incident: str | None
    confirmed: bool = False
    difference: Difference | None = None
    cause: str | None = None
    advice: str | None = None
    video: str | None = None

    @classmethod
    def of(cls, trial: str, episode: Episode) -> "EpisodeReplay":
        incident = headline(episode) if episode.incident else None
        place = episode.iteration, episode.index, episode.seed, episode.episode_id
        return cls(trial, *place, incident)

    def __str__(self) -> str:
        which = f"id {text.cell(self.episode_id)[:8]}" if self.incident else f"seed {self.seed}"
        name = f"{text.cell(self.trial)}, iteration {self.iteration}, {which}"
        if self.confirmed and self.incident:
            return f"{name}: confirmed: {text.cell(self.incident)}"
        if self.confirmed:
            return f"{name}: confirmed"
        found = self.difference
        if found is None:
            return f"{name}: cannot be replayed"
        return (
            f"{name}: differs at step {found.step}, in {text.cell(found.field)}: recorded "
            f"{text.cell(found.recorded)}, replayed {text.cell(found.replayed)}"
        )


@dataclass(frozen=True, repr=False)
class Replay:
    """The replays of some episodes. It prints as the command does.

    Attributes:
        num_picked: More than there are `episodes` if some could not be read.
        video_path: Where a video was asked for.
    """

    episodes: tuple[EpisodeReplay, ...]
    num_picked: int
    video_path: str | None

    @property
    def num_confirmed(self) -> int:
        return sum(episode.confirmed for episode in self.episodes)

    @property
    def exit_status(self) -> int:
        return 0 if self.num_confirmed == self.num_picked else 1

    def to_dict(self) -> list[dict[str, Any]]:
        """What `replay --json` prints, which is a list with a dict for each episode."""
        return list(map(dataclasses.asdict, self.episodes))

    def __repr__(self) -> str:
        lines = list(map(str, self.episodes))
        lines.append(f"{self.num_confirmed} of {self.num_picked} episodes confirmed.")
        lines += dict.fromkeys(text.cell(each.advice) for each in self.episodes if each.advice)
        if self.video_path is not None:
            lines.append(self._describe_video())
        return "\n".join(lines)

    def _describe_video(self) -> str:
        shows = self.episodes[0].video if self.episodes else None
        if shows is None:
            return "No video: it would not show what happened."
        if shows == "observations":
            return f"Wrote {self.video_path}. The env cannot render, so it shows the observations."
        return f"Wrote {self.video_path}."
