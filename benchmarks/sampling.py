"""What the callbacks cost while training."""

import time

import ray
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from benchmarks.timing import interleave, report
from benchmarks.workloads import cartpole, everything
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
    works = {"none": None, "trace": TraceEpisode, "three": three, "log_dict": LogDict}
    times = interleave({name: sampler(callbacks) for name, callbacks in works.items()}, 60)
    for name, work, target in (
        ("trace", "A step with `TraceEpisode`", 1.03),
        ("three", 'A step with `select="best"`, `LogEpisodeStats` and `LogPerEnv`', 1.12),
        ("log_dict", "A step with `log_dict` of its infos, for comparison", None),
    ):
        report(work, "No callback", times[name], times["none"], at_most=target)

    ray.init(num_cpus=8, include_dashboard=False, log_to_driver=False)
    configs = {
        name: cartpole(runners=2).evaluation(evaluation_interval=1, evaluation_duration=2)
        for name in ("ours", "none")
    }
    everything(configs["ours"])
    algorithms = {name: config.build_algo() for name, config in configs.items()}
    times = interleave(
        {name: each.train for name, each in algorithms.items()}, 9, time.perf_counter
    )
    report(
        "A PPO iteration with everything on, 2 remote runners",
        "Nothing of ours",
        times["ours"],
        times["none"],
        at_most=1.05,
    )
    ray.shutdown()
