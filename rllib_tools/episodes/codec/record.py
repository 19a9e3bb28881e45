"""One episode as one line of JSON. docs/reference/format.md is the specification."""

import functools
import json
import math
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import orjson

from rllib_tools.episodes.codec import arrays
from rllib_tools.episodes.codec.columns import (
    decode_column,
    decode_policy,
    encode_column,
    encode_infos,
    encode_policy,
)
from rllib_tools.episodes.codec.values import Decoder, Encoder, dump_plain
from rllib_tools.episodes.episode import (
    ENDINGS,
    FORMAT,
    STEP_FIELDS,
    SUMMARY_TABLE,
    Episode,
    num_dropped,
)
from rllib_tools.episodes.naming import Selection
from rllib_tools.support import arguments

MAX_LINE_BYTES = 2 * 2**30
MAX_LENGTH = 10_000_000

SUMMARY_FIELDS = tuple(field.name for field in SUMMARY_TABLE)
_SUMMARY_KEYS = frozenset(SUMMARY_FIELDS)
_OPTIONAL = {field.name: field.default for field in SUMMARY_TABLE if field.optional}
_ALWAYS_WRITTEN = _SUMMARY_KEYS - _OPTIONAL.keys()
_WHOLE_NUMBERS = [field.name for field in SUMMARY_TABLE if field.kind is int]
_DICTS = [field.name for field in SUMMARY_TABLE if field.kind is dict]
# A replay uses the arrays in these fields, so they keep their dtype.
_REPLAYED = frozenset({"error", "normalisation"})
# The first key after the summary. A reader that wants no steps stops there.
_STEPS_MARK = b',"dtypes":'
_MAX_SUMMARY_BYTES = 2**20
_MINUS_ZERO = re.compile(rb"-0[,\]}\s]")
# pandas writes a time in milliseconds, as a number or as text.
_PANDAS_TIME = re.compile(r"\d+(\.0)?|.*\.\d{3}Z")


class ForeignRecordError(ValueError):
    """The line is JSON, but not an episode that this version can read."""


def check_fields(fields: object) -> tuple[str, ...]:
    names = arguments.strings("fields", fields, "['actions', 'rewards']")
    for name in names:
        arguments.one_of("fields", name, (*STEP_FIELDS, *SUMMARY_FIELDS))
    return names


def encode(episode: Episode, encoder: Encoder) -> tuple[bytes, bytes]:
    return encode_summary(episode, encoder), encode_steps(episode, encoder)


def encode_summary(episode: Episode, encoder: Encoder) -> bytes:
    """Encodes the start of a line. `encode_steps` gives the rest, perhaps on a runner."""
    record = {name: getattr(episode, name) for name in SUMMARY_FIELDS} | {"format": FORMAT}
    for name, default in _OPTIONAL.items():
        if record[name] == default:
            del record[name]
    if not math.isfinite(episode.episode_return):
        record.update(episode_return=None, return_not_finite=repr(float(episode.episode_return)))
    text = None if _REPLAYED & record.keys() else dump_plain(record)
    if text is None:
        tagged = {
            name: encoder.encode(v, name, keep_dtype=name in _REPLAYED)
            for name, v in record.items()
        }
        text = orjson.dumps(tagged)
    return text[:-1]


def encode_steps(
    episode: Episode, encoder: Encoder, fields: Collection[str] = STEP_FIELDS
) -> bytes:
    """Encodes the end of a line, from the comma after the summary."""
    dtypes: dict[str, str] = {}
    pieces: list[bytes] = []
    for name, place in zip(STEP_FIELDS, ("obs", "action", "reward", "info"), strict=True):
        steps = getattr(episode, name)
        if steps is None or name not in fields:
            continue
        key = name
        dropped = num_dropped(episode, name)
        if dropped:
            key, steps = f"last_{name}", steps[dropped:]
        is_array = name != "infos" and isinstance(steps, np.ndarray)
        plain = arrays.as_numbers(steps, len(steps)) if is_array else None
        if name == "infos":
            column = encode_infos(steps, encoder)
        elif plain:
            column, dtypes[key] = plain, arrays.READABLE[steps.dtype]
        else:
            column = orjson.dumps(encode_column(steps, place, encoder))
        pieces += b',"%b":' % key.encode(), column
    if episode.policy is not None:
        pieces += b',"policy":', orjson.dumps(encode_policy(episode.policy, encoder))
    # Joined here, since a result of orjson can hold on to ten times its size.
    text = b"".join((_STEPS_MARK, orjson.dumps(dtypes), *pieces, b"}\n"))
    if (
        len(text) > MAX_LINE_BYTES - _MAX_SUMMARY_BYTES
        or encoder.array_bytes > arrays.MAX_ARRAY_BYTES
        or episode.length > MAX_LENGTH
    ):
        raise ValueError(
            f"An episode of {episode.length} steps is too large to be read back. Leave out the "
            "observations with fields=['actions', 'rewards', 'infos'], or lower max_steps."
        )
    return text


def parse(line: bytes) -> dict[str, Any]:
    record = orjson.loads(line)
    if isinstance(record, dict) and type(record.get("format")) is float:
        # A tool that knows one kind of number has written 1 as 1.0, also in shapes and spaces.
        record = json.loads(line, parse_float=_int_if_whole)
    elif _MINUS_ZERO.search(line):
        # jq writes -0.0 as -0, which orjson reads as 0.
        record = json.loads(line, parse_int=lambda text: -0.0 if text == "-0" else int(text))
    return _checked(record)


def _int_if_whole(text: str) -> float:
    number = float(text)
    is_whole = number.is_integer() and abs(number) <= arrays.MAX_SAFE_INTEGER
    return int(number) if is_whole and repr(number) != "-0.0" else number


def parse_start(start: bytes) -> dict[str, Any] | None:
    """Parses only the summary of a line as we wrote it. None if the keys were moved."""
    end = start.find(_STEPS_MARK, 0, _MAX_SUMMARY_BYTES)
    if end < 0:
        return None
    try:
        record = orjson.loads(start[:end] + b"}")
    except orjson.JSONDecodeError:
        return None
    whole = isinstance(record, dict) and record.keys() >= _ALWAYS_WRITTEN
    return _checked(record) if whole and type(record["format"]) is int else None


def _checked(record: object) -> dict[str, Any]:
    if (
        not isinstance(record, dict)
        or type(record.get("format")) is not int
        or record["format"] < 1
    ):
        ours = "it has no number in a `format` field, so it is not an rllib_tools episode"
        if isinstance(record, dict) and record.get("type") in ("SampleBatch", "MultiAgentBatch"):
            ours += " (it was written by RLlib's JsonWriter: read it with JsonReader)"
        raise ForeignRecordError(ours)
    if record["format"] > FORMAT:
        raise ForeignRecordError(
            f"it has format {record['format']}, and this version reads up to format {FORMAT}. "
            "Upgrade rllib_tools"
        )
    if type(record.get("seed")) is dict:  # past 2**53
        record["seed"] = Decoder().decode(record["seed"])
    if _was_rewritten_by_pandas(str(record.get("written_at"))):
        raise ForeignRecordError(
            "pandas has rewritten it, which rounds the numbers of every step. Use the original "
            "file. To keep some of its episodes, run: rllib-tools export ORIGINAL --to jsonl "
            "--where CONDITION"
        )
    while wrong := _field_of_wrong_type(tuple(map(type, map(record.get, SUMMARY_FIELDS)))):
        value = record.get(wrong)
        # A table holds whole numbers as floats, in a column that has gaps.
        if wrong not in _WHOLE_NUMBERS or type(value) is not float or not value.is_integer():
            raise ValueError(f"`{wrong}` is {value!r:.60}")
        record[wrong] = int(value)
    if not 0 <= record["length"] <= MAX_LENGTH:
        raise ValueError(f"`length` is outside the limits of 0 and {MAX_LENGTH:,}")
    if not 0 <= (record.get("kept_from") or 0) <= record["length"]:
        raise ValueError("`kept_from` is not one of the episode's steps")
    if record["ending"] not in ENDINGS:
        raise ValueError(f"`ending` is {record['ending']!r:.60}")
    return record


@functools.lru_cache
def _was_rewritten_by_pandas(written_at: str) -> bool:
    return _PANDAS_TIME.fullmatch(written_at) is not None


@functools.lru_cache
def _field_of_wrong_type(found: tuple[type, ...]) -> str | None:
    """Names a summary field whose value has a wrong type. Nearly all records give one answer."""
    for field, kind in zip(SUMMARY_TABLE, found, strict=True):
        is_absent = kind is type(None) and not field.required
        is_whole_float = kind is int and field.kind is float
        if kind is not field.kind and not is_absent and not is_whole_float:
            return field.name
    return None


def return_of(record: dict[str, Any]) -> float:
    total = record.get("episode_return")
    return float(record.get("return_not_finite", "nan") if total is None else total)


class Parts(NamedTuple):
    """The step fields to decode, and those of them whose wide arrays are wanted too."""

    fields: Collection[str]
    wide: Collection[str] = ()

    @classmethod
    def of(cls, selection: Selection) -> "Parts":
        return cls(selection.fields(), selection.wide_fields())


WHOLE = Parts((*STEP_FIELDS, "policy"), STEP_FIELDS)
SUMMARY = Parts(())


def decode(record: dict[str, Any], parts: Parts = WHOLE, has_tags: bool = True) -> Episode:
    """Builds the `Episode` of a parsed line. `has_tags` is as for `Decoder`."""
    decoder = Decoder(has_tags)
    values: dict[str, Any] = {name: record[name] for name in record.keys() & _SUMMARY_KEYS}
    for name in _DICTS:
        values[name] = values.get(name) and decoder.decode_if_tagged(values[name])
    values["episode_return"] = return_of(record)
    values["source"] = values.get("source") or "evaluation"
    for name in filter(parts.fields.__contains__, STEP_FIELDS):
        decoder.wide = name in parts.wide
        if record.get(name) is not None:
            values[name] = _decode_field(record, name, 0, decoder)
        elif record.get(f"last_{name}") is not None and record["kept_from"]:
            dropped = record["kept_from"]
            values[name] = [*[None] * dropped, *_decode_field(record, name, dropped, decoder)]
    if "policy" in parts.fields and record.get("policy") is not None:
        decoder.wide = True
        values["policy"] = decode_policy(record["policy"], record["length"], decoder)
    return Episode(**values)


def _decode_field(record: dict[str, Any], name: str, dropped: int, decoder: Decoder) -> Any:
    key = f"last_{name}" if dropped else name
    dtypes = record.get("dtypes") or {}
    if name == "infos":
        if not isinstance(record[key], list):
            raise ValueError("`infos` is not a list")
        return decoder.decode_if_tagged(record[key])
    if key in dtypes:
        return arrays.from_numbers(record[key], arrays.parse_dtype(dtypes[key]))
    count = record["length"] - dropped
    if name == "observations":  # these start with the reset's
        count += 1
    return decode_column(record[key], count, decoder)
