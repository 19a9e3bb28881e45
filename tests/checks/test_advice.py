"""Each piece of advice that is code is applied to each algorithm that can get it, and trained."""

import math
import re

import pytest
from ray.rllib.connectors.env_to_module import MeanStdFilter

from rllib_tools import watch
from rllib_tools.analysis.checks import advice, unread_settings
from rllib_tools.analysis.checks.evidence.gathering import evidence_under
from tests.checks.test_audit import SOUND, loss_in, train_until_it_learns

MODULE = "default_policy"


def pieces_for(evidence, name):
    """The advice as the checks word it for this run."""
    unusual = {key: 0 for key in advice._USUAL if evidence.settings.get(key) is not None}
    yield advice.steadier_updates(evidence, MODULE)
    yield advice.lower_rate(evidence, MODULE, of_critic=True)
    yield advice.slower_targets(evidence, MODULE)
    yield advice.scaled_observations(evidence, is_float_box=True)
    yield from (advice.usual_settings({key: 0}) for key in unusual)
    yield from (row.instead for row in unread_settings.UNREAD if name in row.algorithms)
    if name != "DQN":
        yield advice.more_entropy(evidence, MODULE)
    yield from {
        "PPO": [advice.training(vf_clip_param=float("inf"), kl_coeff=0.01)],
        "DQN": [advice.training(num_steps_sampled_before_learning_starts=100, tau=1.0)],
        "SAC": [advice.training(num_steps_sampled_before_learning_starts=100, initial_alpha=0.1)],
    }.get(name, [])


@pytest.mark.parametrize(
    "name",
    ["PPO", "SAC", *(pytest.param(n, marks=pytest.mark.slow) for n in ("APPO", "IMPALA", "DQN"))],
)
def test_advice_changes_the_config_and_trains(build, tmp_path, name):
    algorithm = build(watch(SOUND[name]().evaluation(evaluation_interval=0), tmp_path))
    train_until_it_learns(algorithm)
    (evidence,) = evidence_under(tmp_path)
    codes = dict.fromkeys(re.findall(r"`(config\.[^`]*)`", " ".join(pieces_for(evidence, name))))
    assert len(codes) > 6
    config = SOUND[name]()
    for code in codes:
        eval(code, {"config": config, "MeanStdFilter": MeanStdFilter})
    assert math.isfinite(loss_in(train_until_it_learns(build(config))[-1]))
    # What was written from this run's own values must differ from them.
    for code in re.findall(r"`(config\.[^`]*)`", " ".join(list(pieces_for(evidence, name))[:3])):
        ((key, value),) = re.findall(r"(\w+)=([^)]*)", code)
        assert getattr(SOUND[name](), key) != float(value), code
