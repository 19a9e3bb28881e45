"""A first pass over episode files: which episodes there are, and where."""

import functools
import itertools
import posixpath
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder, may_have_tag
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.errors import (
    EpisodeFileError,
    EpisodeFileWarning,
    NoEpisodesError,
    OnlyIncidentsError,
    StorageError,
)
from rllib_tools.episodes.incidents import FOLDER
from rllib_tools.episodes.reading import lines, streams
from rllib_tools.episodes.reading.entry import Entry
from rllib_tools.episodes.reading.files import Cursor, EpisodeFile, Found, find_files
from rllib_tools.episodes.reading.lines import BLANK
from rllib_tools.support.grouping import batched
from rllib_tools.support.paths import Readable, describe, locate

# A file with this many lines and no episode among them is not worth a warning for each.
_MAX_BAD_START = 20
_READ_AHEAD_BYTES = 2**25


class Scanner:
    """Lists the episode files under one path, and goes through each only once."""

    def __init__(self) -> None:
        self._found: Found | None = None
        self._scans: dict[EpisodeFile, tuple[list[Entry], list[str]]] = {}

    def find(self, path: Readable) -> Found:
        self._found = self._found or find_files(path)
        return self._found

    def scan(self, file: EpisodeFile) -> tuple[list[Entry], list[str]]:
        scans = self._scans  # the viewer may replace them in another thread
        if file not in scans:
            scans[file] = _scan(file)
        return scans[file]

    def warn(self, message: str) -> None:
        """Reports damage that a lenient read passes over."""
        warnings.warn(message, EpisodeFileWarning, stacklevel=5)


class Catalog:
    """The episodes under a file, run folder or experiment, in order of trial, iteration and index.

    Args:
        strict: Whether to raise where a lenient read warns.
        incidents: Whether to list the incidents, in place of all other episodes. The attribute is
            also true if the path itself holds only incidents.
        track: Wraps the list of files, for a progress bar.
    """

    def __init__(
        self,
        path: Readable,
        *,
        strict: bool = False,
        incidents: bool = False,
        track: Callable[[list[EpisodeFile]], Iterable[EpisodeFile]] = iter,
        scanner: Scanner | None = None,
    ) -> None:
        self._strict = strict
        self._scanner = scanner or Scanner()
        every, is_file, _ = self._scanner.find(path)
        inside = is_file or posixpath.basename(locate(path)[1]) == FOLDER
        files = [file for file in every if file.holds_incidents == incidents]
        if not files and (incidents or inside):
            files = every
        if not files:
            raise _nothing_there(path, incidents, has_incidents=bool(every))
        found: list[Entry] = []
        refusals = []
        for file in track(files):
            entries, problems = self._scanner.scan(file)
            found += entries
            if not entries:
                refusals.append(problems[0] if problems else f"{file} is empty.")
                continue
            for problem in problems:
                self.complain(problem)
        if not found:
            raise NoEpisodesError(
                refusals[0] if is_file else f"{describe(path)} holds no episodes. {refusals[0]}"
            )
        for refusal in refusals:
            self.complain(f"{refusal} The file is passed over.")
        # The branches of `handover` are no sample of a policy, so they count only by themselves.
        others = [entry for entry in found if entry.branched_from is None]
        self.incidents = incidents or (bool(others) and all(entry.incident for entry in others))
        if others or incidents:
            found = [entry for entry in others or found if bool(entry.incident) == self.incidents]
        if not found:
            raise _nothing_there(path, incidents)
        self.entries = sorted(self._without_copies(found), key=Entry.order)
        self._counts = Counter(entry.evaluation_id for entry in self.entries)

    def check_whole(self, entries: Iterable[Entry]) -> None:
        """Warns, or in a strict read raises, if the files hold only part of an evaluation."""
        for entry in {e.evaluation_id: e for e in entries if e.evaluation_id}.values():
            if self._counts[entry.evaluation_id] < (entry.num_written or 0):
                self.complain(
                    f"{entry.file} holds only {self._counts[entry.evaluation_id]} of the "
                    f"{entry.num_written} episodes written at iteration {entry.iteration}."
                )

    def _without_copies(self, entries: list[Entry]) -> list[Entry]:
        kept, seen = [], set()
        copies: Counter[EpisodeFile] = Counter()
        for entry in entries:
            identity = (entry.evaluation_id, entry.episode_id, entry.index)
            if entry.evaluation_id and entry.episode_id and identity in seen:
                copies[entry.file] += 1
            else:
                seen.add(identity)
                kept.append(entry)
        for file, count in copies.items():
            self._scanner.warn(f"{file} repeats {count} episodes. Each is read once.")
        return kept

    def complain(self, message: str) -> None:
        if self._strict:
            raise EpisodeFileError(message)
        self._scanner.warn(message)


def load(
    entries: Sequence[Entry], parts: record.Parts, complain: Callable[[str], None]
) -> Iterator[Episode | None]:
    """Reads these episodes, one at a time. For a damaged one it complains, and yields None."""
    with Cursor() as cursor:
        for entry, text in _texts(entries, cursor):
            try:
                if isinstance(text, Exception):
                    raise text
                summary = None if parts.fields else record.parse_start(text)
                # Another tool may have written the `$` of a tag as an escape.
                has_tags = may_have_tag(text) or b"\\" in text
                episode = record.decode(summary or record.parse(text), parts, has_tags)
            except Exception as error:
                complain(_problem(entry.file, entry.line, error))
                yield None
            else:
                yield episode


def _texts(entries: Sequence[Entry], cursor: Cursor) -> Iterator[tuple[Entry, bytes | Exception]]:
    """Yields each entry's line, or what reading it raised.

    To go back in a compressed file is to start it again. So entries that are out of the files'
    order are read ahead, in that order.
    """
    limit = 0 if _are_in_file_order(entries) else _READ_AHEAD_BYTES
    for chunk in batched(entries, lambda entry: entry.size, limit):
        texts: dict[Entry, bytes | Exception] = {}
        for entry in sorted(chunk, key=lambda entry: (entry.file.path, entry.offset)):
            try:
                texts[entry] = cursor.read(entry.file, entry.offset, entry.size).strip(BLANK)
            except Exception as error:
                texts[entry] = error
        for entry in chunk:
            yield entry, texts[entry]


def _are_in_file_order(entries: Sequence[Entry]) -> bool:
    left: set[EpisodeFile] = set()
    for before, entry in itertools.pairwise(entries):
        if entry.file is not before.file:
            left.add(before.file)
        elif entry.offset < before.offset:
            return False
        if entry.file in left:
            return False
    return True


def _nothing_there(
    path: Readable, incidents: bool, has_incidents: bool = False
) -> EpisodeFileError:
    name = describe(path)
    if incidents:
        return EpisodeFileError(
            f"{name} holds no incidents. They are written by RecordIncidents, once there is one."
        )
    if has_incidents:
        return OnlyIncidentsError(
            f"{name} holds incidents, and no other episodes. Add --incidents, or incidents=True."
        )
    return NoEpisodesError(
        f"{name} holds no episode files (*.jsonl, *.jsonl.gz, *.jsonl.zst). They are written "
        "by .evaluation(evaluation_interval=1, custom_evaluation_function=RecordEvaluation())."
    )


def _scan(file: EpisodeFile) -> tuple[list[Entry], list[str]]:
    entries: list[Entry] = []
    problems: list[str] = []
    number = 0
    # Damage can surface as nearly any exception of zlib, pyarrow or numpy, so all are caught.
    try:
        with streams.open_utf8(file.filesystem, file.path) as stream, Cursor() as cursor:
            for line in lines.read_records(stream, functools.partial(cursor.read, file)):
                number = line.number
                try:
                    entries.append(Entry.of(file, line, _summary(file, line, cursor)))
                except Exception as error:
                    problems.append(_problem(file, number, error))
                    if not entries and len(problems) == _MAX_BAD_START:
                        break
    except Exception as error:
        _raise_unless_damage(file, error)
        problems.append(f"{file}, from line {number + 1} on, cannot be read: {error}.")
    return entries, problems


def _summary(file: EpisodeFile, line: lines.Line, cursor: Cursor) -> dict[str, Any]:
    text = line.start.lstrip(BLANK)
    if line.number == 1 and text.startswith(b"["):
        raise record.ForeignRecordError("it starts a JSON array. Make lines of it: jq -c '.[]'")
    summary = record.parse_start(text) if line.looks_whole else None
    if summary and not _lacks_agent_success(summary):
        return summary
    if line.size > len(line.start):
        text = cursor.read(file, line.offset, line.size)
    whole = record.parse(text.strip(BLANK))
    if _lacks_agent_success(whole):
        flags = record.decode(whole, record.Parts(("infos",))).agent_success
        whole["agent_success"] = Encoder().encode(flags, "agent_success")
    return whole


def _lacks_agent_success(summary: dict[str, Any]) -> bool:
    """Files of 0.3.0 have each agent's success only in the infos."""
    is_reported = summary.get("agents") is not None and summary.get("success") is not None
    return is_reported and "agent_success" not in summary


def _raise_unless_damage(file: EpisodeFile, error: Exception) -> None:
    if isinstance(error, StorageError):
        raise error
    # orjson reports a lack of memory as bad JSON.
    if isinstance(error, MemoryError) or "memory" in getattr(error, "msg", "").lower():
        raise StorageError(
            f"Memory ran out while reading {file}. Free some, or pick fewer episodes."
        ) from error


def _problem(file: EpisodeFile, number: int, error: Exception) -> str:
    _raise_unless_damage(file, error)
    if isinstance(error, record.ForeignRecordError):
        return f"{file}, line {number}, cannot be read: {error}."
    cause = f"{error} is missing or wrong" if isinstance(error, KeyError) else error
    return f"{file}, line {number}, is torn, damaged or not JSON: {cause}."
