"""What `compare` says, with links to the episodes in place of its commands."""

from rllib_tools.analysis.compare import wording
from rllib_tools.analysis.compare.comparison import compare
from rllib_tools.analysis.compare.dip import compare_at_dip
from rllib_tools.analysis.compare.result import Change, Comparison, NoDip
from rllib_tools.analysis.compare.sides import Side
from rllib_tools.analysis.query.metrics import Metric
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import exact

# A trial and an iteration.
Evaluation = tuple[str, int | None]

_MAX_PAIRS = 10


def between(
    contents: Contents, a: Evaluation, b: Evaluation, metric: Metric, selection: Selection
) -> Data:
    if a == b:
        raise ValueError("A and B are the same evaluation. Pick another for one of them.")
    episodes, picked_by = contents.episodes.judged_by(metric), contents.pick.picked_by
    one = Side.of_evaluation(episodes, _entries(contents, a), picked_by)
    other = Side.of_evaluation(episodes, _entries(contents, b), picked_by)
    return _described(contents, compare(one, other, selection))


def at_dip(contents: Contents, trial: str, metric: Metric, selection: Selection) -> Data:
    entries = [entry for entry in contents.entries if contents.trial_of(entry) == trial]
    if not entries:
        raise ValueError(f"{trial} has no evaluations.")
    episodes = contents.episodes.judged_by(metric)
    result = compare_at_dip(episodes, entries, selection, contents.pick.picked_by)
    if isinstance(result, NoDip):
        return {"headlines": [result.text]}
    return _described(contents, result)


def _entries(contents: Contents, evaluation: Evaluation) -> list[Entry]:
    if evaluation not in contents.evaluations:
        raise ValueError(f"{evaluation[0]} has no evaluation at iteration {evaluation[1]}.")
    return contents.evaluations[evaluation]


def _described(contents: Contents, result: Comparison) -> Data:
    places = {"a": (result.a.trial, result.a.iteration), "b": (result.b.trial, result.b.iteration)}

    def key(side: str, **fields: object) -> str | None:
        found = _entries(contents, places[side])
        for name, value in fields.items():
            found = [entry for entry in found if getattr(entry, name) == value]
        return contents.keys[found[0]] if len(found) == 1 else None

    def line(change: Change) -> Data:
        example = change.example
        other_side = "b" if example.side == "a" else "a"
        return {
            "section": change.section,
            "text": wording.describe_change(change),
            "example": wording.describe_example(example),
            "series": None if change.section == "outcome" else change.series,
            "step": example.step,
            "episode": key(example.side, episode_id=example.episode_id, seed=example.seed),
            "partner": key(other_side, seed=example.seed) if result.paired else None,
        }

    shown = [
        change for section in wording.HEADINGS for change in wording.shown_changes(result, section)
    ]
    return {
        **places,
        "headlines": wording.headlines(result),
        "headings": wording.HEADINGS,
        "outcomes": [*wording.outcome_lines(result), *wording.seed_lines(result)],
        "terms": list(map(vars, result.reward_terms)),
        "changes": list(map(line, shown)),
        "learner": wording.learner_lines(result),
        "shows_partings": wording.shows_partings(result),
        "pairs": [
            {
                **{name: exact(value) for name, value in vars(pair).items()},
                "episode": key("b", seed=pair.seed, episode_id=pair.episode_id_b),
                "partner": key("a", seed=pair.seed, episode_id=pair.episode_id_a),
            }
            for pair in result.worse_pairs[:_MAX_PAIRS]
        ],
        "notes": wording.notes(result),
    }
