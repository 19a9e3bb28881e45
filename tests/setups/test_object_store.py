"""S3, as moto's server on loopback."""

import json
import socket
import threading
from pathlib import Path
from urllib.parse import urlencode

import pandas as pd
import pyarrow.fs
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from werkzeug.serving import make_server

from rllib_tools import (
    EpisodeFileError,
    JsonlWriter,
    LogEpisodeStats,
    LogPerEnv,
    LogResults,
    RecordEvaluation,
    RecordIncidents,
    SaveBestCheckpoint,
    TraceEpisode,
    evaluate_checkpoint,
    read_episodes,
)
from rllib_tools.output import write_queue
from rllib_tools.output.folder import Folder
from tests.episodes.samples import evaluation, sample
from tests.helpers import (
    assert_all_recorded,
    curves,
    evaluated,
    ppo,
    python,
    scripted,
    shown_in,
    traces,
)
from tests.viewer.browser import serving
from tests.viewer.test_server import fetch


class Store:
    def __init__(self, bucket):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.bucket = bucket
        self.answering = threading.Event()
        self.answering.set()
        self.refuses = self.times_out_after = lambda request: False
        self.start()
        self.filesystem, _ = pyarrow.fs.FileSystem.from_uri(
            self.uri("", allow_bucket_creation="true")
        )
        self.filesystem.create_dir(bucket)

    def start(self):
        app = DomainDispatcherApplication(create_backend_app)

        def faulty(environ, respond):
            self.answering.wait()
            if self.refuses(environ):
                respond("400 Bad Request", [("Content-Length", "0")])
                return []
            if self.times_out_after(environ):
                list(app(environ, lambda *_: None))
                respond("504 Gateway Timeout", [("Content-Length", "0")])
                return []
            return app(environ, respond)

        self.server = make_server("127.0.0.1", self.port, faulty, threaded=True)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def stop(self):
        self.answering.set()
        self.server.shutdown()
        self.server.server_close()

    def uri(self, path, **more):
        query = {
            "endpoint_override": f"127.0.0.1:{self.port}",
            "scheme": "http",
            "region": "us-east-1",
        }
        return f"s3://dummy:dummy@{self.bucket}/{path}?{urlencode({**query, **more})}"

    def download(self, path, folder):
        selector = pyarrow.fs.FileSelector(f"{self.bucket}/{path}", recursive=True)
        for info in self.filesystem.get_file_info(selector):
            if info.is_file:
                target = folder / Path(info.path).relative_to(f"{self.bucket}/{path}")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(self.filesystem.open_input_file(info.path).read())
        return folder


@pytest.fixture
def store(tmp_path):
    running = Store(f"bucket-{abs(hash(tmp_path))}")
    yield running
    running.stop()


@pytest.mark.expects_fault("Cannot write")
def test_output_dir_on_s3_and_the_store_down_then_back(build, store, log, tmp_path):
    out = store.uri("out")
    config = ppo(log=log).callbacks(TraceEpisode.options(output_dir=out))
    algorithm = build(evaluated(config, RecordEvaluation(output_dir=out, compression="zstd")))
    algorithm.train()
    assert_all_recorded(list(read_episodes(out)), log.take("eval"))
    store.stop()
    result = algorithm.train()
    assert result["evaluation"]["rllib_tools"]["num_evaluations_pending"] == 1
    assert result["rllib_tools"]["num_callback_writes_pending"] == 1
    during = log.take("eval")
    store.start()
    for _ in range(3):
        algorithm.train()
    algorithm.stop()
    assert_all_recorded(list(read_episodes(out, iteration=2)), during)
    assert [e.iteration for e in read_episodes(out, strict=True)][::5] == [1, 2, 3, 4, 5]
    found = traces(store.download("out", tmp_path / "copy"))
    assert [name[:11] for name in found] == [f"iter_{i:06}" for i in (1, 2, 4, 5)]
    assert all(shown_in(trace, log.episodes("train")) for trace in found.values())


def test_two_writers_that_open_at_once_do_not_overwrite(store):
    with JsonlWriter(store.uri("out")) as one, JsonlWriter(store.uri("out")) as other:
        one.write(sample(0, count=2))
        other.write(sample(1, count=2))
    assert [episode.index for episode in read_episodes(store.uri("out"))] == [0, 1]


def test_a_missing_bucket_fails_the_build(build, store):
    absent = store.uri("out").replace(store.bucket, "absent")
    with pytest.raises(OSError, match="Cannot write to s3://absent/out"):
        build(ppo().callbacks(TraceEpisode.options(output_dir=absent)))


@pytest.mark.usefixtures("ray_instance")
@pytest.mark.slow
def test_storage_path_on_s3(store, log, tmp_path):
    run_config = tune.RunConfig(
        name="run",
        storage_path=store.bucket,
        storage_filesystem=store.filesystem,
        stop={"training_iteration": 1},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        verbose=0,
    )
    config = evaluated(ppo(log=log).callbacks(TraceEpisode))
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    assert_all_recorded(list(read_episodes(store.uri("run"))), log.episodes("eval"))
    assert_all_recorded(list(read_episodes(result)), log.episodes("eval"))
    with pytest.raises(EpisodeFileError, match="give `result` itself"):
        read_episodes(result.path)
    trial = store.download("run", tmp_path / "copy") / Path(result.path).name
    assert (trial / "episodes/iter_000001.jsonl").exists()
    assert shown_in(traces(trial)["iter_000001"], log.episodes("train"))


def test_the_other_callbacks_on_s3(build, store, tmp_path):
    kinds = (LogEpisodeStats, LogResults, LogPerEnv, SaveBestCheckpoint.options(metric="score"))
    algorithm = build(
        scripted([1, 3, 2], [kind.options(output_dir=store.uri("out")) for kind in kinds])
    )
    for _ in range(3):
        assert "rllib_tools" not in algorithm.train()
    copy = store.download("out", tmp_path / "copy")
    parts = sorted((copy / "episode_log").iterdir())
    assert pd.concat(map(pd.read_csv, parts))["iteration"].tolist() == [1, 1, 2, 2, 3, 3]
    assert curves(copy / "results")["score"] == [(10, 1), (20, 3), (30, 2)]
    assert len(curves(copy / "per_env/runner_0_env_0")["per_env/return"]) == 6
    (checkpoint,) = copy.glob("best/iter_*")
    assert json.loads((copy / "best/best.json").read_text())["checkpoint"] == checkpoint.name
    restored = Algorithm.from_checkpoint(str(checkpoint))
    assert restored.iteration == 2
    restored.stop()


def ends_an_upload(request):
    method, query = request["REQUEST_METHOD"], request["QUERY_STRING"]
    return (method == "POST" and "uploadId" in query) or (method == "PUT" and not query)


@pytest.mark.expects_fault("Cannot write")
@pytest.mark.slow
def test_an_upload_that_arrived_despite_an_error_is_stored_once(
    build, store, log, tmp_path, monkeypatch
):
    # So that each write has had its try when `train()` returns. pyarrow tries it many times.
    monkeypatch.setattr(write_queue, "PATIENCE", 100)
    monkeypatch.setattr(write_queue, "SHORT_PATIENCE", 100)
    out = store.uri("out")
    kinds = (
        LogEpisodeStats,
        LogResults,
        SaveBestCheckpoint,
        TraceEpisode.options(every=1),
        RecordIncidents.options(when=bool, limit=1),
    )
    config = ppo(log=log).callbacks([kind.options(output_dir=out) for kind in kinds])
    algorithm = build(evaluated(config, RecordEvaluation(output_dir=out, compression="gzip")))
    store.times_out_after = lambda request: ends_an_upload(request) and not is_weights(request)
    result = algorithm.train()
    assert result["evaluation"]["rllib_tools"]["num_write_errors"] == 1
    assert result["rllib_tools"]["num_callback_write_errors"] >= 4
    assert len(list(read_episodes(out))) == 5, "the upload did not arrive"
    store.times_out_after = lambda request: False
    algorithm.train()
    algorithm.stop()

    copy = store.download("out", tmp_path / "copy")
    rows = pd.concat(map(pd.read_csv, (copy / "episode_log").iterdir()))
    assert sorted(rows["return"]) == pytest.approx(sorted(e.total for e in log.episodes()))
    assert len(list(copy.glob("episodes/*"))) == len(list(copy.glob("traces/*/*/*"))) == 2
    assert sorted(e.iteration for e in read_episodes(copy, incidents=True)) == [1, 2]
    assert curves(copy / "results")["training_iteration"] == [(60, 1), (120, 2)]
    assert len(list(copy.glob("best/iter_*"))) == 1


def is_weights(request):
    return "/best/iter_" in request["PATH_INFO"]


def test_a_second_try_leaves_a_file_alone_that_took_its_name(store):
    def publish(folder, data):
        with folder.publish("a", ".txt") as draft:
            draft.file.write(data)

    first, second = Folder.at(store.uri("out")), Folder.at(store.uri("out"))
    store.refuses = ends_an_upload
    with pytest.raises(OSError, match="400"):
        publish(first, b"first")
    store.refuses = lambda request: False
    publish(second, b"second")
    publish(first, b"first")
    assert [first.read(name) for name in first.files()] == [b"second", b"first"]


@pytest.mark.slow
def test_training_waits_once_for_a_store_that_hangs(build, store, monkeypatch, said, tmp_path):
    out = store.uri("out")
    kinds = (TraceEpisode, LogEpisodeStats, LogResults, SaveBestCheckpoint.options(metric="score"))
    config = scripted([1, 2, 9, 3, 4], [kind.options(output_dir=out) for kind in kinds])
    algorithm = build(evaluated(config, RecordEvaluation(output_dir=out)))
    algorithm.train()
    store.answering.clear()
    algorithm.train()
    # Another wait would now outlast the test.
    monkeypatch.setattr(write_queue, "PATIENCE", 10**4)
    for _ in range(2):
        result = algorithm.train()
    assert len(said("has not answered for 5 s")) == 1
    assert result["evaluation"]["rllib_tools"]["num_evaluations_pending"] == 3
    store.answering.set()
    algorithm.train()
    algorithm.stop()
    assert not said("Lost")
    copy = store.download("out", tmp_path / "copy")
    assert [e.iteration for e in read_episodes(copy, strict=True)][::5] == [1, 2, 3, 4, 5]
    assert [score for _, score in curves(copy / "results")["score"]] == [1, 2, 9, 3, 4]
    assert json.loads((copy / "best/best.json").read_text())["value"] == 9


@pytest.mark.usefixtures("ray_instance")
@pytest.mark.slow
def test_a_local_checkpoint_goes_on_in_a_trial_on_s3(build, store, tmp_path):
    config = scripted([5, 1, 4], SaveBestCheckpoint.options(metric="score"))
    local = build(config)
    local.train()
    checkpoint = local.save_to_path(tmp_path / "checkpoint")
    config.callbacks(
        on_algorithm_init=lambda *, algorithm, **_: algorithm.restore_from_path(checkpoint)
    )
    run_config = tune.RunConfig(
        name="run",
        storage_path=store.bucket,
        storage_filesystem=store.filesystem,
        stop={"training_iteration": 3},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        verbose=0,
    )
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    assert "rllib_tools" not in result.metrics
    (pointer,) = store.download("run", tmp_path / "copy").glob("*/best/best.json")
    best = json.loads(pointer.read_text())
    assert (best["value"], best["path"]) == (5, f"s3://{result.path}/best/iter_000001")
    assert (pointer.parent / "iter_000001/algorithm_state.pkl").exists()


def test_a_writer_gets_the_endpoint_with_its_folder(build, store, log):
    function = RecordEvaluation(writer=JsonlWriter, output_dir=store.uri("my%20runs"))
    assert "rllib_tools" not in build(evaluated(ppo(log=log), function)).evaluate()
    assert_all_recorded(list(read_episodes(store.uri("my%20runs"))), log.episodes())


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_a_store_that_fails_halfway_is_an_error_and_the_old_output_stays(
    store, tmp_path, compression
):
    for iteration in (1, 2):
        path = f"{store.bucket}/run/{iteration}.jsonl"
        with store.filesystem.open_output_stream(path, compression) as file:
            file.write(evaluation(iteration=iteration))
    (tmp_path / "steps.csv").write_text("good")
    reads = []

    def refuses(request):
        if request["REQUEST_METHOD"] == "GET" and request["PATH_INFO"].endswith("2.jsonl"):
            reads.append(request)
        return len(reads) > 1

    store.refuses = refuses
    arguments = ["-m", "rllib_tools", "export", store.uri("run"), "--to", "csv"]
    done = python(*arguments, cwd=tmp_path, check=False)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"error: Cannot read s3://{store.bucket}/run/2.jsonl")
    assert "400" in line
    assert (tmp_path / "steps.csv").read_text() == "good"


def test_a_checkpoint_on_s3_is_evaluated_to_s3(build, store):
    config = ppo().callbacks(SaveBestCheckpoint.options(output_dir=store.uri("run")))
    score = build(evaluated(config)).train()["evaluation"]["env_runners"]["episode_return_mean"]
    result = evaluate_checkpoint(store.uri("run/best"), episodes=5, output_dir=store.uri("new"))
    assert result.episode_return_mean == score
    (checkpoint,) = {episode.checkpoint for episode in read_episodes(store.uri("new"))}
    assert checkpoint.startswith(f"s3://{store.bucket}/run/best/iter_000001")


def test_view_follows_a_uri_and_shows_no_credentials(store):
    def put(iteration):
        with store.filesystem.open_output_stream(f"{store.bucket}/run/{iteration}.jsonl") as file:
            file.write(evaluation(iteration=iteration))

    put(1)
    with serving(store.uri("run")) as server:
        put(2)
        fetch(server, "/api/version")
        overview = fetch(server, "/api/overview")[1]
        series = fetch(server, '/api/series?key="e-a-2-2"&patterns=[]&name="reward/step"')[1]
    assert (json.loads(overview)["num_episodes"], "dummy" in overview) == (6, False)
    assert json.loads(series)["numbers"]["values"] == [1, 0, 2.5]
