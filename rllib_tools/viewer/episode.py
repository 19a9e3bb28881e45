"""What the page shows of one episode: its series, and its image observations as PNG."""

import io
import itertools
import math
from collections.abc import Callable

import numpy as np
import PIL.Image

from rllib_tools.analysis.replay.images import channels_last, images_in, is_rgba
from rllib_tools.analysis.tables import showing
from rllib_tools.episodes.codec.record import Parts
from rllib_tools.episodes.episode import STEP_FIELDS
from rllib_tools.episodes.naming import Selection, segment
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.series.flatten import Series, flatten
from rllib_tools.viewer import opening, overview
from rllib_tools.viewer.contents import Contents
from rllib_tools.viewer.overview import Data
from rllib_tools.viewer.page import exact_list

# A series with no more values than this moves between levels, also if they are not whole.
_MAX_LEVELS = 8
_OBSERVATIONS = Parts(("observations",), ("observations",))
# Bytes that all stay below this are codes, such as MiniGrid's. As shades they would be black.
_LEAST_BRIGHT = 32


class OpenEpisode:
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
            **opening.focus(contents, entry, episode, flat.numbers),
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


class Recorded:
    """One image of the observations. Numbers that are no shades are spread from black to white."""

    def __init__(self, contents: Contents, entry: Entry, name: str) -> None:
        steps = contents.load(entry, _OBSERVATIONS).observations
        found = (dict(images_in(step)).get(name) for step in (() if steps is None else steps))
        recorded = {step: image for step, image in enumerate(found) if image is not None}
        if not recorded:
            raise ValueError(f"This episode has no image {name}.")
        self._images = {step: channels_last(image) for step, image in recorded.items()}
        first, images = next(iter(recorded.values())), list(self._images.values())
        finite = (image[np.isfinite(image)] for image in images)
        ends = [float(end) for own in finite if own.size for end in (own.min(), own.max())]
        low, high = min(ends, default=0), max(ends, default=0)
        are_codes = first.dtype.kind in "iu" and low >= 0 and 0 < high < _LEAST_BRIGHT

        self._arrange, how = _arrangement(images, are_codes)
        remarks = [f"the last of {len(first)} stacked frames"] * (first.ndim == 4) + how
        self._span: tuple[float, float] | None = None
        if first.dtype != np.uint8 or are_codes:
            self._span = low, high
            remarks.append(f"from black at {low:.6g} to white at {high:.6g}")
        self.caption = f"{name} as recorded"
        if remarks:
            self.caption = ", ".join([f"{name} of shape {first.shape}", *remarks])

    def frame(self, step: int) -> bytes | None:
        """The PNG of a step, or None if that step has no such image."""
        if step not in self._images:
            return None
        image = self._images[step]
        if self._span is not None:
            low, high = self._span
            shares = np.nan_to_num((image.astype(float) - low) / (high - low or 1)).clip(0, 1)
            image = (255 * shares).round().astype(np.uint8)
        return png_of(self._arrange(image))


def png_of(image: np.ndarray) -> bytes:
    file = io.BytesIO()
    PIL.Image.fromarray(np.ascontiguousarray(image, np.uint8)).save(file, "PNG", compress_level=3)
    return file.getvalue()


def _arrangement(
    images: list[np.ndarray], are_codes: bool
) -> tuple[Callable[[np.ndarray], np.ndarray], list[str]]:
    """How to make a picture of each image's channels, and what the caption says of that."""
    count = images[0].shape[2]
    if count == 1:
        return lambda image: image[..., 0], []
    if _is_stack(images):
        return lambda image: image[..., -1], [f"the last of {count} stacked frames"]
    if count == 3 and not are_codes:
        return lambda image: image, []
    if all(map(is_rgba, images)):
        return lambda image: image[..., :3], ["read as RGBA"]
    return _side_by_side, [f"its {count} channels side by side"]


def _is_stack(images: list[np.ndarray]) -> bool:
    """Whether the channels move up by one at each step. Those of a still image do not move."""
    pairs = list(itertools.pairwise(images))
    shifts = all(np.array_equal(one[..., 1:], later[..., :-1]) for one, later in pairs)
    return shifts and not all(np.array_equal(one, later) for one, later in pairs)


def _side_by_side(image: np.ndarray) -> np.ndarray:
    height, width, count = image.shape
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    sheet = np.full((math.ceil(count / columns) * (height + 1), columns * (width + 1)), 128)
    for channel in range(count):
        row, column = divmod(channel, columns)
        top, left = row * (height + 1), column * (width + 1)
        sheet[top : top + height, left : left + width] = image[..., channel]
    return sheet[:-1, :-1]
