"""Names each private attribute that we use, so that an upgrade that moves one fails here."""

import ast
import inspect
import opcode
import sys
from types import SimpleNamespace

import gymnasium as gym
import pytest
import ray.tune.registry
from gymnasium.vector import async_vector_env
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.air.integrations.wandb import WandbLoggerCallback
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils.metrics.stats import MeanStats
from ray.train._internal.storage import StorageContext

from rllib_tools import RecordIncidents
from rllib_tools.compat import patches
from tests.envs import Team
from tests.helpers import ROOT, by_agent, evaluated, ppo

PRIVATE = {
    "algorithm": [
        "_storage",
        "_counters",
        "_make_on_env_runners_recreated_callbacks",
        "_iterations_since_restore",
        "_restored",
        "_run_one_evaluation",
    ],
    "registry": ["_global_registry"],
    "opcode": ["_inline_cache_entries"],
    "storage": ["_timestamp"],
    "timer": ["_start_times"],
    "config": ["_dont_auto_sync_env_runner_states", "_is_frozen", "_model_config"],
    "learners": ["_learner"],
    "group": ["_worker_manager"],
    "runner": [
        "_make_on_episode_callback",
        "_done_episodes_for_metrics",
        "_device",
        "_callbacks",
        "_weights_seq_no",
    ],
    "learner": ["_update", "_lr_schedulers"],
    "filter": ["_update_stats"],
    "flatten": ["_agent_ids"],
    "episode": ["_agent_to_module_mapping"],
    "wandb": ["_logger_actor_cls", "_trial_queues"],
    "mlflow": ["_trial_runs"],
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
    mlflow_logger = MLflowLoggerCallback()
    mlflow_logger.mlflow_util.setup_mlflow = lambda **_: None  # it would make a database
    mlflow_logger.setup()
    owners = {
        "algorithm": algorithm,
        "registry": ray.tune.registry,
        # Python 3.10 has no caches, and we do not ask for them there.
        "opcode": opcode
        if sys.version_info >= (3, 11)
        else SimpleNamespace(_inline_cache_entries=()),
        "storage": StorageContext(str(tmp_path), "experiment"),
        "timer": algorithm.metrics.log_time("timer"),
        "config": algorithm.config,
        "group": algorithm.eval_env_runner_group,
        "runner": algorithm.env_runner,
        "learners": algorithm.learner_group,
        "learner": algorithm.learner_group._learner,
        "filter": MeanStdFilter(),
        "flatten": FlattenObservations(),
        "episode": MultiAgentEpisode(),
        "wandb": WandbLoggerCallback(),
        "mlflow": mlflow_logger,
        "wrapper": gym.wrappers.vector.DictInfoToList,
    }
    assert [
        name for kind, names in PRIVATE.items() for name in names if not hasattr(owners[kind], name)
    ] == []
    log_params = inspect.signature(mlflow_logger.mlflow_util.log_params)
    assert list(log_params.parameters) == ["params_to_log", "run_id"]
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
        'command == "_call"',
        "error_queue.put((index, error_type, error_message, trace))",
        "self.error_queue.get()",
    ):
        assert part in source


PACKAGE = ROOT / "rllib_tools"


def test_the_list_is_complete():
    used = set().union(*map(private_attributes, (PACKAGE / "compat").glob("*.py")))
    used -= {"_names", "_read", "_constructor", "_unpickle", "_parse"}  # `CheckpointFiles`' own
    assert used - {"_asdict", "_queue", "_self_around"} == {
        name for names in PRIVATE.values() for name in names
    }


@pytest.mark.parametrize("package", [p.parent.name for p in PACKAGE.glob("*/__init__.py")])
def test_no_other_package_uses_an_underscore_name_that_is_not_its_own(package):
    paths = list((PACKAGE / package).rglob("*.py"))
    bases = [PACKAGE / "episodes/recording.py"] if package == "capture" else []
    nodes = [node for path in paths + bases for node in ast.walk(ast.parse(path.read_text()))]
    used, defined = set().union(*map(private_attributes, paths)), set()
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            defined.add(getattr(node, "attr", None) or getattr(node, "id", None))
        elif isinstance(node, ast.ImportFrom):
            used |= {alias.name for alias in node.names if alias.name.startswith("_")}
    # The first four are public API of Python, and `_unconfigured` is set through a dict.
    foreign = used - defined - {"_replace", "_asdict", "_fields", "_exit", "_unconfigured"}
    assert bool(foreign) == (package == "compat"), foreign


PATCHED = {
    "algorithm": {
        "step": [],
        "log_result": ["result"],
        "evaluate": ["parallel_train_future"],
        "evaluate_offline": [],
        "get_state": ["components", "not_components", "kwargs"],
        "set_state": ["state"],
        "cleanup": [],
        "reset_config": ["new_config"],
    },
    "metrics": {"aggregate": ["stats_dicts", "key"]},
    "group": {"sync_env_runner_states": None},
    "runner": {
        "sample": None,
        "make_env": [],
        "_make_on_episode_callback": ["which", "idx", "episodes"],
    },
    "env": {"reset": ["seed", "options"], "step": ["actions"], "_convert_info_to_list": None},
}


def test_each_patched_method_is_still_there_and_nothing_else_is_patched(build):
    algorithm = build(evaluated(ppo().callbacks(RecordIncidents)))
    algorithm.train()
    owners = {
        "algorithm": algorithm,
        "metrics": algorithm.metrics,
        "group": algorithm.eval_env_runner_group,
        "runner": algorithm.env_runner,
        "env": algorithm.env_runner.env,
    }
    for kind, owner in owners.items():
        shadowed = {name for name in vars(owner) if callable(getattr(type(owner), name, None))}
        assert shadowed == set(PATCHED[kind])
        for name, parameters in PATCHED[kind].items():
            _, *found = inspect.signature(getattr(type(owner), name)).parameters
            # Ray adds that one once a class has been an actor.
            assert parameters in (None, [each for each in found if each != "_ray_trace_ctx"]), name
            if name not in patches.VectorCalls._fields or kind != "env":
                assert getattr(owner, name).__module__ == patches.__name__
