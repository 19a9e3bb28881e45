"""Follows one episode from before its reset, to catch what goes wrong in it."""

import functools
from collections.abc import Callable
from typing import Any

from rllib_tools.capture.bounded import BoundedMultiAgentRecording, BoundedRecording
from rllib_tools.capture.listener import IncidentListener, Judge, Source
from rllib_tools.episodes.episode import Episode, with_fields
from rllib_tools.episodes.generators import RngState
from rllib_tools.episodes.incidents import error_of, has_nan, is_finite, is_finite_reward
from rllib_tools.episodes.recording import StepResult


class IncidentDetector:
    """Follows one episode, and reports it to the listener if it is an incident.

    It has a recording of its own, since the one for other listeners cannot drop steps. `identify`
    adds an id to the episode, and where it is played.
    """

    def __init__(
        self,
        listener: IncidentListener,
        source: Source,
        multi_agent: bool,
        seed: int | None,
        rng_state: RngState | None,
        identify: Callable[[Episode], Episode],
    ) -> None:
        self.kept_id: str | None = None  # the id under which this episode was last kept
        self._listener = listener
        self._source = source
        self._multi_agent = multi_agent
        self._seed = None if seed is None else int(seed)
        self._rng_state = rng_state
        self._identify = identify
        self._recording: BoundedRecording | None = None
        # In an evaluation only exceptions count, and an episode is non-finite only once.
        self._checks_values = source == "train"
        self._action_has_nan = False
        self._had_infinity = False
        self._judge: Judge | None = None
        if source == "train" and listener.new_judge is not None:
            self._judge = listener.new_judge()

    def begin(self, observation: object, info: object) -> None:
        kind = BoundedMultiAgentRecording if self._multi_agent else BoundedRecording
        self._recording = kind(self._listener.spec, self._seed, observation, info, capped=True)
        if self._judge is not None:
            self._recording.before_drop = functools.partial(
                _hand_over, self._judge, self._multi_agent
            )
        if self._checks_values and self._is_faulty(observation):
            self._report_non_finite()

    def before_step(self, action: object) -> None:
        assert self._recording is not None
        self._recording.act(action)
        self._action_has_nan = self._checks_values and has_nan(action)

    def after_step(self, result: StepResult) -> bool:
        """Takes what the step gave, and returns whether the episode has ended."""
        assert self._recording is not None
        ended = self._recording.add(result)
        if self._checks_values and (
            self._action_has_nan
            or self._is_faulty(result.observation)
            or not is_finite_reward(result.reward)
        ):
            self._report_non_finite()
        if ended and self._source == "train":
            self._listener.infinity.note_episode(self._had_infinity)
            if self._judge is not None and self._judge.holds(episode := self._episode()):
                self._report(with_fields(episode, incident="condition"))
        return ended

    def after_failure_elsewhere(self) -> None:
        """Reports an infinite observation that was let pass, as the policy may have died of it."""
        if self._had_infinity and self._checks_values and not self._listener.infinity.is_usual:
            self._report_non_finite()

    def fail(self, error: BaseException, trace: str | None, *, among: int, is_new: bool) -> None:
        """Reports the episode up to the call that raised.

        Any of `among` sub-envs may have raised. It is not new if another of those has reported it.
        """
        if self._recording is None:
            described = error_of(error, "reset", trace)
        else:
            action = self._recording.take_back_action()
            described = {**error_of(error, "step", trace), "action": action}
        if among > 1:
            described["num_envs"] = among
        self._report(with_fields(self._episode(), incident="exception", error=described), is_new)

    def _is_faulty(self, observation: object) -> bool:
        infinity = self._listener.infinity
        if is_finite(observation):
            infinity.has_seen_finite = True
            return False
        if has_nan(observation):
            return True
        self._had_infinity = True
        return infinity.has_seen_finite and not infinity.is_usual

    def _report_non_finite(self) -> None:
        self._checks_values = False
        self._report(with_fields(self._episode(), incident="non_finite"))

    def _report(self, episode: Episode, is_new: bool = True) -> None:
        if self._listener.on_incident(episode, is_new):
            self.kept_id = episode.episode_id

    def _episode(self) -> Episode:
        if self._recording is None:
            agents: dict[Any, Any] | None = {} if self._multi_agent else None
            episode = Episode(seed=self._seed, actions=[], rewards=[], agents=agents)
        else:
            episode = self._recording.finish()
        return self._identify(with_fields(episode, rng_state=self._rng_state))


def _hand_over(
    judge: Judge, multi_agent: bool, first_step: int, observations: list[Any], infos: list[Any]
) -> None:
    steps = Episode(observations=observations, infos=infos, agents={} if multi_agent else None)
    judge.before_drop(first_step, steps)
