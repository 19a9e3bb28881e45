"""The runs whose files are kept in tests/data. Checkpoints pickle this module by name."""

from ray.rllib.algorithms.ppo import PPOConfig

import rllib_tools as rt
from tests.envs import BrittleWalk, Script

# By iteration. The checkpoint is of the third.
SCORES = [1, 2, 7, 5, 6, 9]
PROGRESS = [5, 4, 3, 2, 1, 0]


def add_scores(*, result, **kwargs):
    at = result["training_iteration"] - 1
    result.update(score=SCORES[at], progress=PROGRESS[at])


def longest(episode):
    return episode.length


class Watch(rt.Hooks):
    def on_train_step(self, event):
        event.log("steps", 1, reduce="sum")

    def on_test_step(self, event):
        event.log("steps", 1, reduce="sum")

    def on_update_end(self, event):
        event.log("updates", 1, reduce="sum")


def configure():
    """Two episodes an iteration, with every callback."""
    infos = [{"x": t, "is_success": True} for t in range(6)]
    config = (
        PPOConfig()
        .environment(Script, env_config={"infos": infos})
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=10, minibatch_size=10, num_epochs=1)
        .rl_module(model_config={"fcnet_hiddens": [2]})
        .debugging(seed=0)
        .evaluation(
            evaluation_interval=1,
            evaluation_duration=2,
            custom_evaluation_function=rt.RecordEvaluation(
                seed=7, max_steps=50, fields=["actions", "rewards"], compression="gzip"
            ),
        )
    )
    callbacks = [
        rt.TraceEpisode.options(select=longest, source="both", keys=["info/*"], name="long"),
        rt.LogEpisodeStats.options(exclude=["info/is_success"]),
        rt.LogPerEnv.options(every_steps=5),
        rt.LogResults,
        rt.RecordIncidents.options(when="length > 100", limit=2),
        rt.SaveBestCheckpoint.options(metric="score"),
        rt.StopOnEpisode.options(when="any", count=12),
        rt.StopOnNonFinite.options(metric="score"),
        rt.StopOnPlateau.options(metric="progress", patience=3),
        rt.StopOnThreshold.options(metric="score", threshold=2, hold=4),
    ]
    return Watch.attach(config.callbacks(callbacks, on_train_result=add_scores))


def configure_crash():
    """A run that is evaluated by hand, and then dies at step 3 of its first training episode."""
    env_config = {"how": "raise", "share": 1, "lengths": [4]}
    return (
        PPOConfig()
        .environment(BrittleWalk, env_config=env_config, disable_env_checking=True)
        .env_runners(num_env_runners=0)
        .rl_module(model_config={"fcnet_hiddens": [2]})
        .training(lr=0.0125)
        .debugging(seed=0)
        .callbacks(rt.RecordIncidents)
        .evaluation(
            evaluation_interval=1,
            evaluation_duration=2,
            evaluation_config={"env_config": {"share": 0, "mode": "eval"}},
            custom_evaluation_function=rt.RecordEvaluation(policy_outputs=True),
        )
    )
