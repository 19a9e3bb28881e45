"""Stores what the version that Python imports has released, under tests/data.

Run it once for each Ray version that the tests use, the newest first: python -m tests.release.pin
"""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import ray

import rllib_tools
from tests.checks.runs import balance
from tests.checks.shop import Shop
from tests.checks.test_audit import FAULTS
from tests.release import setup, surface


def store_crash(target):
    """Stores a run's folder with an evaluation, an incident, envs/ and params/."""
    algorithm = setup.configure_crash().build_algo()
    algorithm.evaluate()
    with contextlib.suppress(RuntimeError):
        algorithm.train()
    shutil.copytree(algorithm.logdir, target)


def store_scores(best, target):
    """Stores the folder of an `evaluate`, in which `old` scores 5 and `new` scores 10."""
    for label, reward in (("old", 1.0), ("new", 2.0)):
        env_config = {"rewards": [reward] * 5}
        rllib_tools.evaluate_checkpoint(
            best, 10, label=label, env_config=env_config, output_dir=target
        )


def store_answers(release):
    """Stores a `handover`, the pair of episodes that shows an env's leak, and an audit."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        short = {"max_episode_steps": 15}
        lost = rllib_tools.evaluate_policy("constant:0", "CartPole-v1", 1, env_config=short)
        rllib_tools.hand_over(lost, to=balance, trust=True, output=release / "handover")

        (leak,) = rllib_tools.check(env=Shop, env_config={"bug": "leak"}, seconds=300).problems
        (folder,) = (each.parent for each in Path().rglob("experiments.json"))
        shown = leak.figures["episodes"][0]
        pair = next(each for each in folder.glob("episodes/*") if shown in each.read_text())
        (release / "experiments/episodes").mkdir(parents=True)
        shutil.copy(pair, release / "experiments/episodes")
        shutil.copy(folder / "experiments.json", release / "experiments")

        config = FAULTS["policy_mismatch input"]().evaluation(evaluation_interval=0)
        rllib_tools.watch(config, "run").build_algo().train()
        (release / "audited").mkdir()
        for name in ("run.json", "results.jsonl"):
            shutil.copy(Path("run", name), release / "audited")
        os.chdir(release)


if __name__ == "__main__":
    release = Path(__file__).resolve().parent.parent / "data" / f"release_{rllib_tools.__version__}"
    algorithm = setup.configure().build_algo()
    for _ in range(4):
        result = algorithm.train()
    best = Path(algorithm.logdir, "best")
    shutil.copytree(best, release / f"ray_{ray.__version__}" / "best")
    if not (release / "surface.txt").exists():
        store_crash(release / "run")
        store_scores(best, release / "evaluate")
        lines = {*surface.python_names(), *surface.flags(), *surface.stored_keys(release)}
        lines.update(surface.run_keys(result, algorithm.logdir))
        (release / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
        store_answers(release)
