"""What the callbacks cost an env runner."""

from functools import partial

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from benchmarks.timing import report, share_a_core
from benchmarks.workloads import atari, cartpole, hopper, many_infos
from rllib_tools import LogEpisodeStats, LogPerEnv, RecordIncidents, TraceEpisode


class LogDict(RLlibCallback):
    def on_episode_step(self, *, episode, metrics_logger, **kwargs):
        metrics_logger.log_dict(episode.get_infos(-1), key="infos")


def sampler(workload, steps, callbacks):
    runner = SingleAgentEnvRunner(config=workload().callbacks(callbacks))

    def sample():
        count = sum(map(len, runner.sample(num_timesteps=steps)))
        runner.get_metrics()
        return count

    return sample


def main():
    three = [TraceEpisode.options(select="best"), LogEpisodeStats, LogPerEnv]
    # The rounds of Pong add up to more than an episode.
    small, mujoco, frames = (cartpole, 1600), (hopper, 800), (atari, 400)
    for work, workload, callbacks, target in (
        ("A step with no callback, as a control", small, None, None),
        ("A step with `TraceEpisode`", small, TraceEpisode, 1.05),
        ("The same with 30 infos", (many_infos, 1600), TraceEpisode, 1.03),
        ('A step with `select="best"`, `LogEpisodeStats` and `LogPerEnv`', small, three, 1.15),
        ("A step with `log_dict` of its infos, for comparison", small, LogDict, None),
        ("A step with `RecordIncidents`", small, RecordIncidents, 1.15),
        ("A step of Hopper with `TraceEpisode`", mujoco, TraceEpisode, 1.05),
        ("A step of Hopper with `RecordIncidents`", mujoco, RecordIncidents, 1.1),
        ("A step of Pong with `TraceEpisode`", frames, TraceEpisode, 1.05),
        ("A step of Pong with `RecordIncidents`", frames, RecordIncidents, 1.1),
    ):
        makers = {
            "ours": partial(sampler, *workload, callbacks),
            "none": partial(sampler, *workload, None),
        }
        times = share_a_core(makers, 15, repeats=3)
        report(work, "No callback", times["ours"], times["none"], at_most=target)
