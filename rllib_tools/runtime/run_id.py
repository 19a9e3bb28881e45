"""Gives each Tune trial an id that a restore keeps, and that no other trial has."""

import datetime
import json
import re
from collections.abc import Iterable

import pyarrow.fs

from rllib_tools.episodes.episode import id_from
from rllib_tools.output.folder import Folder
from rllib_tools.runs.sources.tune import TRIAL_ID
from rllib_tools.support.log import logger

MARKER = "rllib_tools_run.json"
_TUNES_TIME = "%Y-%m-%d_%H-%M-%S"
_ENDS_IN_TIME = re.compile(r"_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d(_[0-9a-f]{4})?$")
_OUR_OUTPUT = ("episodes", "best", "traces", "results", "per_env", "episode_log", "episode_log.csv")


def trial_run_id(
    trial: Folder, name: str, launched: str, *, restored: bool, outputs: Iterable[Folder]
) -> str:
    """Returns a trial's `run_id`, and notes it in the trial's folder if need be.

    The name that Tune gives a trial's folder is unique, so the id is made from that. A name that
    the user chose is not.

    Args:
        trial: The trial's persistent folder, which is called `name`.
        launched: When the experiment was first started, which a restore keeps.
        restored: Whether the trial goes on from a checkpoint.
        outputs: The folders in which this trial's features write.
    """
    if TRIAL_ID.search(name) and _ENDS_IN_TIME.search(name):
        return id_from(name)
    run_id = id_from(f"{trial} {launched}")
    try:
        ids = json.loads(trial.read(MARKER)) if trial.exists(MARKER) else {}
        if launched in ids:
            return str(ids[launched])
        if not ids and _was_started_by_0_1(outputs, launched, restored):
            run_id = id_from(name)
        trial.write(MARKER, json.dumps({**ids, launched: run_id}, indent=2).encode())
    except (OSError, ValueError) as error:
        logger.warning("Cannot keep the run's id in %s: %r", trial / MARKER, error)
    return run_id


def stored_run_id(trial: Folder, name: str, launched: str) -> str:
    """What `trial_run_id` has given a trial that is running, for another process."""
    ids = json.loads(trial.read(MARKER)) if trial.exists(MARKER) else {}
    return str(ids.get(launched, id_from(name)))


def _was_started_by_0_1(outputs: Iterable[Folder], launched: str, restored: bool) -> bool:
    """Whether this trial has output of version 0.1.0, which left no marker.

    Output from before the launch is that of an earlier run.
    """
    start = datetime.datetime.strptime(launched, _TUNES_TIME).astimezone()
    for folder in outputs:
        selector = pyarrow.fs.FileSelector(folder.path, recursive=True, allow_not_found=True)
        ours = tuple(f"{(folder / name).path}/" for name in _OUR_OUTPUT)
        for info in folder.filesystem.get_file_info(selector):
            is_output = info.is_file and f"{info.path}/".startswith(ours)
            is_since_launch = info.mtime is not None and info.mtime >= start
            if is_output and (restored or is_since_launch):
                return True
    return False
