"""Tells whether two values from different processes are equal, without keeping either."""

import hashlib
import re

import orjson

from rllib_tools.episodes.codec.values import Encoder

_ADDRESS = re.compile(rb" at 0x[0-9a-f]+")


def fingerprint(value: object) -> str:
    """An object with no JSON form goes by its repr, less the address in it."""
    text = orjson.dumps(Encoder().encode(value, "value"), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(_ADDRESS.sub(b"", text)).hexdigest()[:16]


def env_digest(env_id: str | None, env_config: object) -> str:
    # The prefix keeps a reader from taking digits alone for a number.
    return f"env-{fingerprint([env_id, env_config])}"
