"""Episodes made by hand, for tests that need no Ray."""

import numpy as np

from rllib_tools import Episode
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder


def sample(index=0, *, iteration=1, trial="a", count=3, **fields):
    steps = {
        "observations": np.arange(8, dtype=np.float32).reshape(4, 2) / 10 + index,
        "actions": [0, 1, 0],
        "rewards": [1.0, -0.0, 0.5 + index],
        "infos": [{}, {"a": 1, "text": 'é}{"x": ,"dtypes":'}, {"v": float("nan")}, {1: np.ones(2)}],
    }
    summary = {
        "episode_id": f"e-{trial}-{iteration}-{index}",
        "evaluation_id": f"v-{trial}-{iteration}",
        "run_id": f"run-{trial}",
        "written_at": "2026-01-01T00:00:00+00:00",
        "seed": 100 + index,
        "num_played": count,
        "num_written": count,
        "terminated": True,
    }
    return Episode(**{**steps, **summary, **fields}, index=index, iteration=iteration, trial=trial)


def line(episode):
    encoder = Encoder()
    return record.encode_summary(episode, encoder) + record.encode_steps(episode, encoder)


def evaluation(count=3, **fields):
    return b"".join(line(sample(index, count=count, **fields)) for index in range(count))


def round_trip(episode):
    return record.decode(record.parse(line(episode)))
