"""Reads what an offline run of W&B would upload, with W&B's own message types."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER = 32768, 7
_LAST_PIECES = (1, 4)


def records(path):
    """The file is a LevelDB log, in which a record may span blocks."""
    data, position, pieces = path.read_bytes(), _HEADER, b""
    while position + _HEADER <= len(data):
        if (left := -position % _BLOCK) and left < _HEADER:
            position += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, position)
        pieces += data[position + _HEADER : position + _HEADER + size]
        position += _HEADER + size
        if kind in _LAST_PIECES:
            yield Record.FromString(pieces)
            pieces = b""


def nested(items):
    found = {}
    for item in items:
        *parents, last = item.nested_key or [item.key]
        place = found
        for key in parents:
            place = place.setdefault(key, {})
        place[last] = json.loads(item.value_json)
    return found


class WandbLog:
    def __init__(self, folder):
        (path,) = folder.glob("wandb/offline-run-*/*.wandb")
        self.files, self.rows, self.charts = path.parent / "files", [], {}
        for record in records(path):
            if record.HasField("history"):
                self.rows.append(nested(record.history.item))
            for key, chart in (
                nested(record.config.update).get("_wandb", {}).get("visualize", {}).items()
            ):
                self.charts[key] = chart["panel_config"]["fieldSettings"]

    def table(self, logged):
        table = json.loads((self.files / logged["path"]).read_text())
        return dict(zip(table["columns"], map(list, zip(*table["data"], strict=True)), strict=True))
