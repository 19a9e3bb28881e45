"""Trains with all runners on a second node. A process of its own: it needs its own Ray."""

import sys

import ray
from ray.cluster_utils import Cluster

from rllib_tools import RecordEvaluation, TraceEpisode
from tests.envs import EnvLog
from tests.helpers import evaluated, ppo


def main(folder):
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False}
    )
    try:
        ray.init(address=cluster.address)  # first, so that the driver is on the head node
        second = cluster.add_node(num_cpus=2)
        config = ppo(log=EnvLog(f"{folder}/env-log"), runners=1, envs=2)
        config.callbacks(TraceEpisode.options(output_dir=folder))
        algorithm = evaluated(config, RecordEvaluation(output_dir=folder), runners=1).build_algo()
        algorithm.train()
        for group in (algorithm.env_runner_group, algorithm.eval_env_runner_group):
            nodes = group.foreach_env_runner(
                lambda _: ray.get_runtime_context().get_node_id(), local_env_runner=False
            )
            assert nodes == [second.node_id] != [ray.get_runtime_context().get_node_id()]
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
