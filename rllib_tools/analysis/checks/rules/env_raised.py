"""Kept crashes, grouped by their place in the code."""

import re
from collections.abc import Iterator
from typing import Any

from rllib_tools.analysis.checks.evidence.run import Evidence
from rllib_tools.analysis.checks.result import Finding, Unknown, iterations, level_of
from rllib_tools.analysis.text import count
from rllib_tools.episodes.codec.record import SUMMARY
from rllib_tools.episodes.episode import Episode
from rllib_tools.episodes.incidents import failing_step, headline
from rllib_tools.support.grouping import grouped

RANK = 20
MAX_READ = 500

_FRAME = re.compile(r'File "(.+)", line (\d+), in (\S+)')


def check(evidence: Evidence) -> Iterator[Finding]:
    """Gives a finding for each line at which the env has raised."""
    yield from _of_the_process(evidence)
    crashes = [entry for entry in evidence.incidents if entry.incident == "exception"]
    if evidence.kept is None or not crashes:
        key, at, counts = evidence.iterations.column("incidents/exception")
        if counts.any():
            yield Finding(
                level="problem",
                text="The env raised an exception, which loses the episode or ends the run.",
                measured=f"From iteration {at[counts > 0][0]}: {count(int(counts.sum()), 'time')}.",
                advice="Fix the env. `rllib-tools show RUN --incidents` has the traceback.",
                figures={"num_episodes": int(counts.sum())},
                evidence=evidence.at_result(key, at[counts > 0][0]),
            )
        is_watched = evidence.incidents or evidence.settings.has_callback("RecordIncidents")
        if not is_watched and evidence.probes is None:
            raise Unknown("The run is not known to have kept its crashes. watch(config) does.")
        return
    index = evidence.kept.index
    # After a restore, the latest is not that of the highest iteration.
    crashes.sort(key=lambda entry: entry.written_at or "")
    loaded = index.loader.load(crashes[-MAX_READ:], None, SUMMARY)
    places = grouped(loaded, lambda pair: _place(pair[1]))
    for place, own in sorted(places.items(), key=lambda each: -len(each[1])):
        entry, episode = own[-1]
        numbers = [each.iteration or 0 for each, _ in own]
        span = iterations(min(numbers), max(numbers))
        yield Finding(
            level="problem",
            subject=place,
            text=f"The env raised {place}, which loses the episode or ends the run.",
            measured=f"{span if evidence.probes is None else 'With a baseline'}: "
            f"{count(len(own), 'such episode')} kept. In the latest, "
            f"{headline(episode)}",
            advice="Fix the env at that line. `replay --incidents --trust --pdb` stops there.",
            figures={"place": place, "num_episodes": len(own)},
            evidence=evidence.at_episode(entry, step=failing_step(episode)),
        )
    if len(crashes) > MAX_READ:
        raise Unknown(f"Only the latest {MAX_READ} crashes were read. `ls --incidents` has all.")


def _of_the_process(evidence: Evidence) -> Iterator[Finding]:
    """A hang or a crash in an experiment. An env that has not yet answered may only be slow."""
    replayed = [each for each in evidence.probes or () if each["about"] == "before the crash"]
    for probe in evidence.probed("crash")[:1]:
        call = {-1: "as it was built", 0: "in reset"}.get(probe["step"], f"at step {probe['step']}")
        if probe["step"] >= 0 and "seed" in probe:
            call += f" of the policy {probe['policy']}, with seed {probe['seed']}"
        place = f" in {probe['place']}" if probe["place"] else ""
        shown: dict[str, Any] = probe | {"episodes": replayed[0]["episodes"] if replayed else []}
        yield Finding(
            level=level_of(probe["num_steps"] or not probe["is_hang"]),
            subject="process",
            text=f"The env {'hangs' if probe['is_hang'] else 'ends its process'}{place}.",
            measured=f"That was {call}, while {probe['doing']}: {probe['reason']}",
            advice="Fix the env there. Training would stop at it too.",
            **evidence.shown_by(shown),
        )


def _place(episode: Episode) -> str:
    error = episode.error or {}
    frames = _FRAME.findall(str(error.get("traceback")))
    if not frames:
        return f"{error.get('type')} in {error.get('method')}"
    file, line, function = frames[-1]
    name = re.split(r"[/\\]", file)[-1]
    return f"{error.get('type')} in {function}, at {name}:{line}"
