"""What the page shows of one episode."""

import numpy as np

from rllib_tools.analysis.replay.images import images_in
from rllib_tools.analysis.tables import showing
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.episode import STEP_FIELDS
from rllib_tools.episodes.incidents import CRASHES
from rllib_tools.episodes.naming import Selection, segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Series, flatten
from rllib_tools.viewer import overview
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import exact_list

# A series with no more values than this moves between levels, also if they are not whole.
_MAX_LEVELS = 8


class OpenEpisode:
    """An episode's series, each as the file has it."""

    def __init__(self, contents: Contents, entry: Entry, selection: Selection) -> None:
        # To say where a NaN is, the wide arrays must be looked at too.
        wide = STEP_FIELDS if entry.incident == "non_finite" else selection.wide_fields()
        episode = contents.load(entry, Parts((*STEP_FIELDS, "policy"), wide))
        self._flat = flat = flatten(episode, selection, exact=True)
        self.complaints = flat.complaints
        notes = list(flat.complaints.values())
        absent = [name for name in STEP_FIELDS if getattr(episode, name) is None]
        if absent:
            notes.append(f"Not recorded: {', '.join(absent)}.")
        steps = () if episode.observations is None else episode.observations
        steps = steps[:1] if isinstance(steps, np.ndarray) else steps
        dropped = f"observations and infos before step {episode.kept_from}"
        self.names = showing.series_names(flat)
        self.description: Data = {
            **overview.row(contents, entry),
            "names": self.names,
            "wide": [{"name": name, "shape": shape} for name, shape in flat.left_out.items()],
            "pictures": list(dict.fromkeys(name for step in steps for name, _ in images_in(step))),
            "what_happened": "\n".join(showing.describe_incident(episode)).strip(),
            "notes": notes,
            "absent": absent + [dropped] * bool(episode.kept_from),
            "ended_at": {
                segment(agent): own.get("ended_at") for agent, own in (episode.agents or {}).items()
            },
            "opens_at": episode.length if entry.incident in CRASHES else 0,
        }

    def series(self, name: str) -> Data:
        """One series' numbers and texts. A key may have each at different steps."""
        numbers, texts = self._flat.numbers.get(name), self._flat.texts.get(name)
        return {
            "numbers": numbers and _numbers(numbers),
            "texts": texts and {**_steps(texts), "values": list(map(str, texts.values))},
        }


def _numbers(series: Series) -> Data:
    values = exact_list(series.values) or []
    levels = set(values)
    is_whole = all(not isinstance(value, float) or value.is_integer() for value in levels)
    return {**_steps(series), "values": values, "discrete": is_whole or len(levels) <= _MAX_LEVELS}


def _steps(series: Series) -> Data:
    first, last = int(series.steps[0]), int(series.steps[-1])
    has_gaps = last - first >= len(series.steps)
    return {"steps": series.steps.tolist()} if has_gaps else {"start": first}
