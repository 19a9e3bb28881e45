import contextlib
import json
import pickle
import re
import shlex
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ray.rllib.callbacks.callbacks import RLlibCallback
from tensorboard.plugin_util import markdown_to_safe_html

from rllib_tools import RecordEvaluation, TraceEpisode, read_episodes
from rllib_tools.capture import messages
from rllib_tools.runtime.lifecycle import Lifecycle
from tests.envs import Odd, Script, Spaces
from tests.helpers import assert_shows, card, evaluated, points, ppo, shown_in, traces

PICKS = {
    "first": lambda logged: logged[0],
    "last": lambda logged: logged[-1],
    "best": lambda logged: max(logged, key=lambda e: e.total),
    "worst": lambda logged: min(logged, key=lambda e: e.total),
}


def first_trace(algorithm):
    algorithm.train()
    return traces(algorithm.logdir)["iter_000001"]


@pytest.mark.sample
@pytest.mark.parametrize("runners", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_each_selection_shows_the_episode_that_the_envs_logged(build, log, runners):
    def luckiest_short_one(episode):
        return episode.infos[0]["luck"] if episode.length < 10 else None

    selections = {name: name for name in (*PICKS, "any", "longest", "shortest")}
    selections["own"] = luckiest_short_one
    callbacks = [
        TraceEpisode.options(select=s, name=name, every=1) for name, s in selections.items()
    ]
    algorithm = build(ppo(log=log, runners=runners, envs=3, batch=240).callbacks(callbacks))
    for iteration in (1, 2, 3):
        algorithm.train()
        logged = log.take()
        shown = {
            name: shown_in(
                traces(algorithm.logdir, f"{name}/train")[f"iter_{iteration:06}"], logged
            )
            for name in selections
        }
        assert shown["best"] is PICKS["best"](logged)
        assert shown["worst"] is PICKS["worst"](logged)
        for name in ("first", "last"):
            # Two runners finish within a step of each other, and we stamp the time after the env.
            own = [e for e in logged if e.worker == shown[name].worker]
            assert shown[name] is PICKS[name](own)
            assert abs(shown[name].finished - PICKS[name](logged).finished) < 0.5
        assert shown["longest"].length == max(e.length for e in logged)
        assert shown["shortest"].length == min(e.length for e in logged)
        assert shown["own"].infos[0]["luck"] == max(
            e.infos[0]["luck"] for e in logged if e.length < 10
        )


def test_an_episode_in_fragments_is_whole_and_a_quiet_iteration_has_no_trace(build):
    config = ppo(Script, batch=10, infos=[{"x": t} for t in range(26)])
    algorithm = build(config.callbacks(TraceEpisode.options(every=1)))
    for _ in range(5):
        algorithm.train()
    found = traces(algorithm.logdir)
    assert list(found) == ["iter_000003", "iter_000005"]
    for trace in found.values():
        assert trace["trace_info/x"] == points(range(26))
        assert trace["trace_reward/cumulative"] == points(range(1, 26), 1)


def test_changing_keys_are_neither_filled_nor_shifted(build):
    infos = [{}, {"a": 1}, {"a": 2, "b": {"c": 5}}, {}]
    trace = first_trace(build(ppo(Script, infos=infos).callbacks(TraceEpisode)))
    assert {tag: found for tag, found in trace.items() if "info" in tag} == {
        "trace_info/a": [(1, 1), (2, 2)],
        "trace_info/b/c": [(2, 5)],
    }


@pytest.mark.slow
def test_the_logged_command_shows_a_rare_event_in_a_long_episode(build, said):
    infos = [{"hit": int(t == 3333)} for t in range(5001)]
    config = ppo(Script, batch=5000, infos=infos).training(minibatch_size=5000)
    trace = first_trace(build(config.callbacks(TraceEpisode)))
    assert trace["trace_info/hit"] == points(info["hit"] for info in infos)
    command = shlex.split(said("tensorboard")[0].splitlines()[1])
    assert (
        served(command[1:], "traces/train/iter_000001", "trace_info/hit") == trace["trace_info/hit"]
    )


def served(arguments, run, tag):
    """What a real TensorBoard sends to the browser."""
    command = [sys.executable, "-m", "tensorboard.main", *arguments, "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line))
            )
            for _ in range(100):
                with contextlib.suppress(urllib.error.HTTPError):
                    query = urllib.parse.urlencode({"run": run, "tag": tag})
                    with urllib.request.urlopen(
                        f"{url}data/plugin/scalars/scalars?{query}"
                    ) as answer:
                        return [(step, value) for _, step, value in json.load(answer)]
                time.sleep(0.2)
        finally:
            server.terminate()
    return None


def test_odd_values_are_charted_or_named(build, said):
    algorithm = build(ppo(Odd, lock=False).callbacks(TraceEpisode))
    trace = first_trace(algorithm)
    algorithm.train()
    last = {
        tag.removeprefix("trace_info/"): found[-1][1]
        for tag, found in trace.items()
        if "info" in tag
    }
    assert last == {
        "f32": float(np.float32(0.1)),
        "flag": 1,
        "zero_d": 2.5,
        "square/0/0": 1,
        "square/0/1": 2,
        "square/1/0": 3,
        "square/1/1": 4,
        "tensor/0": 1.5,
        "tensor/1": 2.5,
        "1%(int)": 10,
        "1": 11,
        "a%2Fb": 12,
        "a/b": 13,
        "crème brûlée": 14,
    }
    text = card(Path(algorithm.logdir, "traces/train/iter_000001"))
    for part in ("info/none", "info/bytes", "Colour.RED", "steps 1-3: <b>bold</b> | *star*"):
        assert part in text
    (message,) = said("are left out")
    assert "info/frame (20, 20, 3)" in message
    assert "keys=['*', 'info/frame/*']" in message


def test_the_card_says_which_episode_and_keeps_text_as_text(build):
    nasty = "```\n# <script>alert(1)</script> [link](http://example.org)"
    infos = [
        {"phase": "a"},
        {"phase": "a"},
        {"phase": nasty},
        {},
        {"phase": nasty, "**k**\n# x": "v"},
    ]
    algorithm = build(ppo(Script, infos=infos, flags=(False, True)).callbacks(TraceEpisode))
    algorithm.train()
    text = card(Path(algorithm.logdir, "traces/train/iter_000001"))
    for part in (
        "Iteration 1, train",
        "truncated after 4 steps",
        "steps 0-1: a",
        "step 2: ",
        "step 4: ",
    ):
        assert part in text
    html = markdown_to_safe_html(text)
    assert html.startswith("<pre><code>")
    assert html.count("<") == 4


def test_images_are_left_out_until_asked_for(build, log, said):
    space = gym.spaces.Box(0, 1, (100,), np.float32)
    asking = TraceEpisode.options(keys=["obs/7", "reward/step"], name="asked")
    algorithm = build(ppo(Spaces, log, observation_space=space).callbacks([TraceEpisode, asking]))
    assert not [tag for tag in first_trace(algorithm) if "obs" in tag]
    assert len(said("obs (100,)")) == 1
    asked = traces(algorithm.logdir, "asked/train")["iter_000001"]
    assert set(asked) == {"trace_obs/7", "trace_reward/step"}
    assert asked["trace_obs/7"] == points(o[7] for o in log.episodes()[0].observations)


def test_patterns_pick_series_and_a_miss_lists_what_there_is(build, said):
    callback = TraceEpisode.options(keys=["info/*", "info/lukc"], exclude=["*/_debug", "info/c*"])
    algorithm = build(ppo().callbacks(callback))
    assert set(first_trace(algorithm)) == {
        f"trace_info/{k}" for k in ("x", "luck", "score", "is_success")
    }
    algorithm.train()
    (message,) = said("matches nothing")
    assert "'info/lukc'" in message
    assert "info/luck" in message


def test_the_first_trace_at_or_after_each_power_of_two_stays(build):
    config = ppo(batch=10).callbacks(TraceEpisode.options(source="evaluation"))
    algorithm = build(evaluated(config, episodes=1, evaluation_interval=5))
    for _ in range(30):
        algorithm.train()
    assert list(traces(algorithm.logdir, "evaluation")) == [f"iter_{i:06}" for i in (5, 10, 20, 30)]


def test_a_functions_picks_stay_up_to_a_number(build, monkeypatch, said):
    monkeypatch.setattr("rllib_tools.callbacks.trace_episode.MAX_PICKS", 4)
    picking = []
    algorithm = build(ppo().callbacks(TraceEpisode.options(select=lambda _: picking[-1])))
    for iteration in range(1, 14):
        picking.append(1 if iteration > 1 and iteration % 2 else None)
        algorithm.train()
    assert list(traces(algorithm.logdir)) == [f"iter_{i:06}" for i in (3, 5, 7, 9, 13)]
    assert len(said("every=1")) == 1


def test_old_traces_give_way_and_only_ours_are_removed(build):
    every_third = TraceEpisode.options(every=3, name="third")
    algorithm = build(ppo(batch=30).callbacks([TraceEpisode, every_third]))
    for iteration in range(1, 11):
        algorithm.train()
        assert f"iter_{iteration:06}" in traces(algorithm.logdir)
        if iteration == 5:
            Path(algorithm.logdir, "traces/train/iter_000005/notes.txt").write_text("mine")
    kept = {name: bool(trace) for name, trace in traces(algorithm.logdir).items()}
    assert kept == {f"iter_{i:06}": i != 5 for i in (1, 2, 4, 5, 8, 10)}
    assert Path(algorithm.logdir, "traces/train/iter_000005/notes.txt").read_text() == "mine"
    assert list(traces(algorithm.logdir, "third/train")) == [f"iter_{i:06}" for i in (3, 6, 9)]


@pytest.mark.parametrize("function", [None, RecordEvaluation()], ids=["built-in", "recorded"])
@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_both_sources_each_get_their_own_episodes(build, log, function, runners):
    config = ppo(log=log, envs=2).callbacks(
        TraceEpisode.options(select="best", source="both", every=1)
    )
    algorithm = build(
        evaluated(config, function, episodes=4, runners=runners, evaluation_interval=2)
    )
    for iteration in range(1, 6):
        result = algorithm.train()
        name = f"iter_{iteration:06}"
        assert_shows(traces(algorithm.logdir)[name], PICKS["best"](log.take("train")))
        if iteration % 2 == 0:
            shown = shown_in(traces(algorithm.logdir, "evaluation")[name], log.take("eval"))
            best = result["evaluation"]["env_runners"]["episode_return_max"]
            assert shown.total == pytest.approx(best)
    assert list(traces(algorithm.logdir, "evaluation")) == ["iter_000002", "iter_000004"]


def test_first_and_last_go_by_index_in_a_recorded_evaluation(build, log):
    callbacks = [
        TraceEpisode.options(select=s, source="evaluation", name=s) for s in ("first", "last")
    ]
    algorithm = build(evaluated(ppo(log=log, envs=8).callbacks(callbacks), episodes=8))
    algorithm.train()
    logged = log.episodes("eval")
    assert [e.seed for e in logged] != sorted(e.seed for e in logged)
    for name, seed in (("first", 1_000_000), ("last", 1_000_007)):
        (trace,) = traces(algorithm.logdir, f"{name}/evaluation").values()
        assert shown_in(trace, logged).seed == seed
    assert not Path(algorithm.logdir, "traces/first/train").exists()
    assert len(list(read_episodes(algorithm.logdir))) == 8


def test_evaluating_on_the_training_runner_is_not_traced_as_training(build, log):
    config = ppo(log=log).callbacks(TraceEpisode.options(select="first", source="both"))
    algorithm = build(config.evaluation(evaluation_duration=3))
    algorithm.train()
    log.take()
    algorithm.evaluate()
    assert_shows(traces(algorithm.logdir, "evaluation")["iter_000001"], log.take()[0])
    algorithm.train()
    assert_shows(traces(algorithm.logdir)["iter_000002"], log.take()[0])


def test_the_episode_is_in_no_result_and_no_checkpoint(build, tmp_path):
    seen = []

    class Earlier(RLlibCallback):
        def on_train_result(self, *, result, **kwargs):
            seen.append(repr({k: v for k, v in result.items() if k != "config"}))

        def on_evaluate_end(self, *, evaluation_metrics, **kwargs):
            seen.append(repr(evaluation_metrics))

    config = ppo().callbacks([Earlier, TraceEpisode.options(source="both")])
    algorithm = build(evaluated(config, None))
    for _ in range(2):
        algorithm.train()
    assert len(traces(algorithm.logdir)) == len(traces(algorithm.logdir, "evaluation")) == 2
    assert len(seen) == 4
    assert not [text for text in seen if "rllib_tools" in text or "Message" in text]
    algorithm.save_to_path(tmp_path / "checkpoint")
    for path in (tmp_path / "checkpoint").rglob("*.pkl"):
        assert b"Message" not in path.read_bytes()
        assert messages.KEY.encode() not in path.read_bytes()


def test_one_candidate_a_sample_call_travels_through_the_logger(build):
    runner = build(ppo(envs=4).callbacks(TraceEpisode.options(select="best"))).env_runner
    assert sum(episode.is_done for episode in runner.sample(num_timesteps=200)) > 10
    (message,) = runner.get_metrics()[messages.KEY].peek()
    assert len(pickle.dumps(message)) < 10_000


@pytest.mark.expects_fault("KeyError: 'absent'")
def test_a_select_function_that_raises_costs_one_warning(build, said):
    algorithm = build(ppo().callbacks(TraceEpisode.options(select=lambda e: e.infos[0]["absent"])))
    for _ in range(2):
        assert algorithm.train()["env_runners"]["num_episodes"] > 0
    assert len(said("KeyError: 'absent'")) == 1


def test_the_tensorboard_command_is_logged_once(build, said):
    algorithm = build(ppo().callbacks([TraceEpisode, TraceEpisode.options(name="second")]))
    algorithm.train()
    algorithm.train()
    (message,) = said("tensorboard")
    assert f"--logdir {algorithm.logdir} --samples_per_plugin scalars=" in message
    assert "?smoothing=0" in message


def test_two_callbacks_may_not_share_a_folder(build):
    with pytest.raises(ValueError, match=r"would both write to .*name='second'"):
        build(ppo().callbacks([TraceEpisode, TraceEpisode.options(select="best", source="both")]))


def test_an_unwritable_folder_fails_the_build(build, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="Give a folder that can be written to"):
        build(ppo().callbacks(TraceEpisode.options(output_dir=tmp_path / "file")))


@pytest.mark.parametrize("runners", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_runners_send_no_trace_in_iterations_that_every_skips(build, runners):
    callback = TraceEpisode.options(every=3, source="both")
    algorithm = build(evaluated(ppo(runners=runners).callbacks(callback), runners=runners))
    run, received = Lifecycle.of(algorithm).run, []
    receive = run.receive

    def note(message):
        received.append((iteration, message.source))
        receive(message)

    run.receive = note
    for iteration in range(1, 8):  # noqa: B007
        algorithm.train()

    assert set(received) == {(i, source) for i in (3, 6) for source in ("train", "evaluation")}
    assert list(traces(algorithm.logdir)) == ["iter_000003", "iter_000006"]
