"""An `evaluate()` that raises, in a script that goes on."""

import numpy as np
import pytest

from rllib_tools import LogEpisodeStats, TraceEpisode
from tests.helpers import ppo, shown_in, traces


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_the_training_runner_that_played_it_goes_on_as_a_training_runner(build, log, failure):
    """With no evaluation group, RLlib evaluates on the training runner."""
    marks = log.folder / "countdown"

    def fail_at_the_third_episode(**kwargs):
        if marks.exists():
            marks.write_text(marks.read_text() + "x")
            if marks.read_text() == "xxx":
                marks.unlink()
                raise failure

    config = ppo(log=log).callbacks(
        [TraceEpisode, LogEpisodeStats], on_episode_start=fail_at_the_third_episode
    )
    algorithm = build(config.evaluation(evaluation_duration=5))
    algorithm.train()
    marks.touch()
    with pytest.raises(failure):
        algorithm.evaluate()
    assert len(log.take()) > 2

    for iteration in (2, 3):
        stats = algorithm.train()["env_runners"]["episode_stats"]
        trained = log.take()
        assert stats["success_rate"] == pytest.approx(
            np.mean([episode.infos[-1]["is_success"] for episode in trained])
        )
        shown_in(traces(algorithm.logdir)[f"iter_{iteration:06d}"], trained)
