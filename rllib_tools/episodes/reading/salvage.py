"""Finds the records in lines that were torn, joined by `cat`, or spread out by `jq`."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterator

import orjson

from rllib_tools.episodes.reading.lines import Line, check_size

# Gives the bytes at an offset and of a size.
Reread = Callable[[int, int], bytes]

# White space and byte order marks.
BLANK = b" \t\r\n\xef\xbb\xbf"
# Inside a record, an object follows only a colon, a comma or a bracket.
_JOINED = re.compile(rb'(?<![:,\[ \t\\])\{"[a-z_]+":')
# After a tear, a record can follow one of those too.
_OUR_START = re.compile(rb'\{"format":\d+,"episode_id":')


def salvage(line: Line, later: Iterator[Line], reread: Reread) -> Iterator[Line]:
    """Yields what may be records, from a line that is not one. It may use up `later` lines."""
    while line.start.strip(BLANK) == b"{":
        block = line
        for line in later:
            if line.start.startswith((b"{", codecs.BOM_UTF8)):  # the block was torn
                yield block
                break
            block = block._replace(size=block.size + line.size)
            check_size(block.size)
            if line.start.rstrip(BLANK) == b"}":
                yield block
                return
        else:
            yield block
            return
    if line.num_ids > 1:
        yield from _part(line, reread(line.offset, line.size))
    elif line.size > len(line.start) or line.start.strip(BLANK):
        yield line


def _part(line: Line, text: bytes) -> Iterator[Line]:
    """Parts records that share a line, as after `cat` of a file with no last newline."""
    for start, end in _spans(text, _JOINED, 0, len(text)):
        ours = _spans(text, _OUR_START, start, end)
        for a, b in [(start, end)] if len(ours) > 1 and _is_json(text[start:end]) else ours:
            if text[a:b].strip(BLANK):
                yield Line(line.number, line.offset + a, b - a, text[a:b], text[a:b][-8:])


def _spans(text: bytes, opening: re.Pattern[bytes], start: int, end: int) -> list[tuple[int, int]]:
    starts = (match.start() for match in opening.finditer(text, start + 1, end))
    return list(itertools.pairwise([start, *starts, end]))


def _is_json(text: bytes) -> bool:
    try:
        orjson.loads(text.strip(BLANK))
    except orjson.JSONDecodeError:
        return False
    return True
