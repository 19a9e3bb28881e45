"""`handover` beside `evaluate` of as many episodes, in CPU time, on two real checkpoints.

It also prints what `handover` says of the episodes that the newer checkpoint played worst.
"""

import tempfile
from pathlib import Path

from ray.rllib.algorithms.ppo import PPOConfig

from benchmarks.timing import interleave, report
from benchmarks.workloads import start_ray
from rllib_tools import episodes_frame, evaluate_checkpoint, hand_over

NUM_EPISODES = 3


def train(folder):
    """Saves LunarLander's policy when it has begun to fly, and when it has begun to land."""
    config = PPOConfig().environment("LunarLander-v3").debugging(seed=0)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=32)
    config.rl_module(model_config={"fcnet_hiddens": [64, 64]})
    config.training(lr=0.002, train_batch_size_per_learner=8192, minibatch_size=512, num_epochs=8)
    algorithm = config.training(vf_clip_param=float("inf"), lambda_=0.95).build_algo()
    for name, iterations in (("earlier", 8), ("later", 14)):
        for _ in range(iterations):
            algorithm.train()
        algorithm.save_to_path(folder / name)
    algorithm.stop()


def measure(folder, scores, seed):
    def handover():
        output = tempfile.mkdtemp(dir=folder)
        return hand_over(scores, to=folder / "later", seed=seed, output=output)

    result = handover()
    print(f"\nSeed {seed}:\n{str(result).partition(chr(10) * 2)[0]}")
    count = len(result.branches)
    works = {
        "ours": handover,
        "evaluate": lambda: evaluate_checkpoint(folder / "later", count, output_dir=folder / "as"),
    }
    times = interleave(works, 2, warm_up=False)
    work = f"`handover` on LunarLander, {count} branches"
    report(work, "`evaluate` of as many episodes", times["ours"], times["evaluate"], at_most=1.5)


def main():
    start_ray()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train(folder)
        scores = evaluate_checkpoint(folder / "earlier", 20, output_dir=folder / "scores").path
        worst = episodes_frame(scores).nsmallest(NUM_EPISODES, "episode_return")
        for seed in worst["seed"].tolist():
            measure(folder, scores, seed)
