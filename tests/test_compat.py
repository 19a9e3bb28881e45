"""Names each private attribute that we use, so that an upgrade that moves one fails here."""

import ast
import inspect

import gymnasium as gym
import pytest
from gymnasium.vector import async_vector_env
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.metrics.stats import MeanStats
from ray.train._internal.storage import StorageContext

from rllib_tools import compat
from tests.envs import Team
from tests.helpers import ROOT, by_agent, evaluated, ppo

PRIVATE = {
    "algorithm": [
        "_storage",
        "_counters",
        "_make_on_env_runners_recreated_callbacks",
        "_iterations_since_restore",
    ],
    "storage": ["_timestamp"],
    "timer": ["_start_times"],
    "config": ["_dont_auto_sync_env_runner_states"],
    "group": ["_worker_manager"],
    "runner": [
        "_make_on_episode_callback",
        "_done_episodes_for_metrics",
        "_device",
    ],
    "learner": ["_update"],
    "filter": ["_update_stats"],
    "episode": ["_agent_to_module_mapping"],
    "wrapper": ["_convert_info_to_list"],
}


def private_attributes(path):
    nodes = [
        node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)
    ]
    return {
        node.attr for node in nodes if node.attr.startswith("_") and not node.attr.endswith("__")
    }


@pytest.mark.parametrize("multi_agent", [False, True])
def test_each_private_attribute_is_still_there(build, multi_agent, tmp_path):
    algorithm = build(evaluated(by_agent(ppo(Team)) if multi_agent else ppo()))
    owners = {
        "algorithm": algorithm,
        "storage": StorageContext(str(tmp_path), "experiment"),
        "timer": algorithm.metrics.log_time("timer"),
        "config": algorithm.config,
        "group": algorithm.eval_env_runner_group,
        "runner": algorithm.env_runner,
        "learner": algorithm.config.learner_class,
        "filter": MeanStdFilter(),
        "episode": MultiAgentEpisode(),
        "wrapper": gym.wrappers.vector.DictInfoToList,
    }
    assert [
        name for kind, names in PRIVATE.items() for name in names if not hasattr(owners[kind], name)
    ] == []
    parameters = inspect.signature(algorithm.env_runner._make_on_episode_callback).parameters
    assert list(parameters)[:3] == ["which", "idx", "episodes"]
    manager = algorithm.eval_env_runner_group._worker_manager
    assert manager.actors() == {}
    assert "healthy" in inspect.signature(manager.set_actor_state).parameters


def test_what_we_use_of_private_classes(tmp_path):
    storage = StorageContext(str(tmp_path), "experiment", trial_dir_name="trial")
    assert (storage.trial_fs_path, storage.trial_dir_name) == (
        f"{tmp_path}/experiment/trial",
        "trial",
    )
    assert storage.storage_filesystem.type_name == "local"
    assert MeanStats(is_root=True, is_leaf=False).latest_merged is None


def test_the_protocol_of_async_sub_envs():
    source = inspect.getsource(async_vector_env)
    for part in (
        'pipe.send(("step", action))',
        'pipe.send(("reset", env_kwargs))',
        "self.parent_pipes",
    ):
        assert part in source


def test_the_list_is_complete_and_only_compat_touches_them():
    assert private_attributes(ROOT / compat.__file__) == {
        name for names in PRIVATE.values() for name in names
    }
    others = [path for path in (ROOT / "rllib_tools").rglob("*.py") if path.name != "compat.py"]
    used = set().union(*map(private_attributes, others))
    defined = set()
    for node in (node for path in others for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            defined.add(getattr(node, "attr", None) or getattr(node, "id", None))
    # `_replace` is public API of named tuples, and `_unconfigured` is set through a dict.
    assert used - defined <= {"_replace", "_unconfigured"}
