"""What `compare` says, with links to the episodes in place of its commands."""

from rllib_tools.analysis import statistics
from rllib_tools.analysis.compare import comparison, wording
from rllib_tools.analysis.compare.sides import Side
from rllib_tools.episodes.naming import Selection
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.numbers import exact
from rllib_tools.viewer.overview import Data

Evaluation = tuple[str, int | None]


def between(contents: Contents, a: Evaluation, b: Evaluation, selection: Selection) -> Data:
    if a == b:
        raise ValueError("A and B are the same evaluation. Pick another for one of them.")
    one, other = (Side.of_evaluation(contents.episodes, _entries(contents, e)) for e in (a, b))
    return _described(contents, comparison.compare(one, other, selection))


def at_dip(contents: Contents, trial: str, selection: Selection) -> Data:
    entries = [e for (name, _), own in contents.evaluations.items() if name == trial for e in own]
    if not entries:
        raise ValueError(f"{trial} has no evaluations.")
    result = comparison.compare_at_dip(contents.episodes, entries, selection)
    return _described(contents, result) if result else {"headlines": [wording.NO_DIP]}


def _entries(contents: Contents, evaluation: Evaluation) -> list[Entry]:
    if evaluation not in contents.evaluations:
        raise ValueError(f"{evaluation[0]} has no evaluation at iteration {evaluation[1]}.")
    return contents.evaluations[evaluation]


def _described(contents: Contents, result: comparison.Comparison) -> Data:
    places = {side: (result[side]["trial"], result[side]["iteration"]) for side in "ab"}

    def key(side: str, **fields: object) -> str | None:
        own = _entries(contents, places[side])
        found = [e for e in own if all(getattr(e, k) == value for k, value in fields.items())]
        return contents.keys[found[0]] if len(found) == 1 else None

    def line(change: Data) -> Data:
        example = change["example"]
        side, seed = example["side"], example["seed"]
        return {
            "text": wording.describe_change(change),
            "company": wording.describe_company(change),
            "example": wording.describe_example(example),
            "series": change["series"],
            "step": example["step"],
            "episode": key(side, episode_id=example["episode_id"], seed=seed),
            "partner": key("b" if side == "a" else "a", seed=seed) if result["paired"] else None,
        }

    return {
        **places,
        "headlines": list(filter(None, wording.headlines(result))),
        "terms": result["reward_terms"],
        "heading": wording.changes_heading(result),
        "changes": list(map(line, result["changes"] or ())),
        "pairs": [
            {
                **{name: exact(value) for name, value in pair.items()},
                "episode": key("b", seed=pair["seed"]),
                "partner": key("a", seed=pair["seed"]),
            }
            for pair in wording.worst_pairs(result)
        ],
        "notes": [*wording.notes(result), statistics.NOTE],
    }
