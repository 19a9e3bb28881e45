"""`--where` text as the `when` of `RecordIncidents`."""

from collections.abc import Callable

from rllib_tools.analysis.query.where.condition import Condition
from rllib_tools.analysis.query.where.subjects import Subjects
from rllib_tools.analysis.query.where.syntax import ConditionError
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.naming import FIELD_OF, Selection
from rllib_tools.episodes.series.flatten import flatten
from rllib_tools.episodes.series.joined import JoinedEpisodes as Batch

_KNOWN_IN_TRAINING = (
    *("episode_return", "length", "ending", "terminated", "truncated", "duration_s", "seed"),
    *("runner", "env_index", "env_id", "return", "obs", "action", "reward", "info"),
)
# A key may be absent for a while, as that of a rare event is.
_PATIENCE = 20


def check_condition(text: str) -> Condition:
    condition = Condition(text)
    for name in condition.names:
        head = name.text.split("/")[0]
        if head.isidentifier() and head not in _KNOWN_IN_TRAINING:
            problem = f"`when` is asked on an env runner, where an episode has no {head}."
            raise ConditionError(condition.text, name.place, problem)
    return condition


class TextCondition:
    """Gives `warn` a topic and a message if a name has not come up after a while."""

    def __init__(self, text: str, warn: Callable[[str, str], None]) -> None:
        self._condition = check_condition(text)
        self._selection = self._condition.selection or Selection(())
        fields = self._selection.fields()
        self._groups = [group for group, field in FIELD_OF.items() if field in fields]
        self._warn = warn
        self._count = 0

    def __call__(self, episode: Episode) -> bool:
        batch = Batch.of([episode], self._selection, self._groups)
        holds = bool(self._condition.judge(Subjects(batch=batch)).holds[0])
        self._count += 1
        if self._count == _PATIENCE and not self._condition.is_understood:
            flat = flatten(episode)
            mistake = self._condition.mistake([*flat.numbers, *flat.texts])
            self._warn("when", f"RecordIncidents has seen {_PATIENCE} episodes. {mistake}")
        return holds
