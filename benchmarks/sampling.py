"""What the callbacks cost an env runner."""

from functools import partial

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from benchmarks.timing import report, share_a_core
from benchmarks.workloads import cartpole
from rllib_tools import LogEpisodeStats, LogPerEnv, TraceEpisode


class LogDict(RLlibCallback):
    def on_episode_step(self, *, episode, metrics_logger, **kwargs):
        metrics_logger.log_dict(episode.get_infos(-1), key="infos")


def sampler(callbacks):
    runner = SingleAgentEnvRunner(config=cartpole().callbacks(callbacks))

    def sample():
        steps = sum(map(len, runner.sample(num_timesteps=1600)))
        runner.get_metrics()
        return steps

    return sample


def main():
    three = [TraceEpisode.options(select="best"), LogEpisodeStats, LogPerEnv]
    for work, callbacks, target in (
        ("A step with no callback, as a control", None, None),
        ("A step with `TraceEpisode`", TraceEpisode, 1.05),
        ('A step with `select="best"`, `LogEpisodeStats` and `LogPerEnv`', three, 1.15),
        ("A step with `log_dict` of its infos, for comparison", LogDict, None),
    ):
        times = share_a_core(
            {"ours": partial(sampler, callbacks), "none": partial(sampler, None)}, 15, repeats=4
        )
        report(work, "No callback", times["ours"], times["none"], at_most=target)
