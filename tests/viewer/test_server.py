"""Whom the server answers, and with what."""

import http.client
import json
import re
import socket
import urllib.request
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest

from tests.episodes.samples import evaluation, line, sample
from tests.helpers import ROOT
from tests.viewer.browser import serving


def fetch(server, path, method="GET", *, query=None, **headers):
    address = urlsplit(server.address)
    connection = http.client.HTTPConnection(address.netloc)
    path += ("&" if "?" in path else "?") + (address.query if query is None else query)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_it_only_reads_and_only_for_this_machine_and_this_path(experiment, tmp_path):
    (tmp_path / "outside.jsonl").write_bytes(evaluation(trial="private"))
    (experiment / "link.jsonl").symlink_to(tmp_path / "outside.jsonl")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with serving(experiment) as server:
        assert server.address.startswith("http://127.0.0.1:")
        for path in ("/", "/api/overview"):
            assert fetch(server, path, Host="localhost:9999")[0] == 200  # as through a tunnel
            assert fetch(server, path, Host="example.org")[0] == 400
            assert fetch(server, path, Host="localhost.example.org")[0] == 400
            assert fetch(server, path, "POST")[0] == 405
        with urllib.request.urlopen(server.address) as page:
            assert page.headers["Content-Security-Policy"] == "frame-ancestors 'none'"
        assert fetch(server, "/api/overview", Sec_Fetch_Site="cross-site")[0] == 403
        for path in ("/../outside.jsonl", "/static/main.js", "/api/_open", "/api/__init__"):
            assert fetch(server, path)[0] == 404
        assert fetch(server, "/api/episode")[0] == 400
        answer = fetch(server, '/api/episode?key="../outside.jsonl"&patterns=[]')[1]
        assert "There is no episode" in answer
        overview = json.loads(fetch(server, "/api/overview")[1])
    assert [trial["name"] for trial in overview["trials"]] == ["a", "b"]
    assert "1 files are left out, since links" in overview["notes"][0]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_it_answers_only_to_its_token(experiment):
    with serving(experiment) as server, serving(experiment) as other:
        own, others = (urlsplit(each.address).query for each in (server, other))
        assert re.fullmatch(r"token=[0-9a-f]{48}", own)
        for path in ("/", "/api/overview", "/api/version", "/api/absent"):
            for query in ("", "token=", others, own[:-1], "token=%C3%A9"):
                status, text = fetch(server, path, query=query)
                assert (status, "printed" in text, own[6:] in text) == (403, True, False)
        assert fetch(server, "/api/overview")[0] == 200


def test_a_mistake_ends_it_at_once(cli, experiment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("view", experiment, "--port", taken.getsockname()[1], status=2).err
    assert "does not exist" in cli("view", "absent", "--port", 0, status=2).err
    assert "Trials: a, b" in cli("view", experiment, "--port", 0, "--trial", "c", status=2).err


def test_a_report_of_nothing_is_refused(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "holds no episode files" in cli("report", "empty", status=2).err


@pytest.mark.slow
def test_a_report_of_ten_thousand_episodes_stays_small(opener, save, tmp_path):
    generator = np.random.default_rng(0)

    def one(iteration, index):
        steps = {"observations": generator.random((61, 60)), "rewards": generator.random(60)}
        return sample(index, count=100, iteration=iteration, actions=None, infos=None, **steps)

    page = opener("report", save(*(one(*place) for place in np.ndindex(100, 100))))
    assert (tmp_path / "report.html").stat().st_size < 20_000_000
    assert "of the 10,000 episodes" in page.text("#notes")
    assert page.text("#listed") == "1 to 50 of 10,000 episodes"


def test_the_commands_of_the_guide_run(cli, experiment, tmp_path):
    experiment.rename(tmp_path / "run")
    guide = (ROOT / "docs/guides/viewer.md").read_text()
    view, report = (
        line.split()[1:] for line in re.findall(r"^rllib-tools .*", guide, re.MULTILINE)
    )
    assert "Wrote report.html" in cli(*report).out
    assert view[0] == "view"
    with serving(*view[1:]) as server, urllib.request.urlopen(server.address) as page:
        assert page.status == 200


def test_a_name_that_only_incidents_have_is_not_said_to_be_nowhere(tmp_path):
    incident = sample(evaluation_id=None, incident="condition", infos=[{}, {}, {}, {"code": 3}])
    (tmp_path / "incidents").mkdir()
    (tmp_path / "incidents/iter_000001_condition.jsonl").write_bytes(line(incident))
    (tmp_path / "iter_000001.jsonl").write_bytes(evaluation())

    def rows(server, incidents):
        filters = {"trials": [], "iterations": [], "endings": [], "where": "info/code == 3"}
        given = {"filters": filters | {"incidents": incidents}, "statistic": "return", "limit": 5}
        query = urlencode({key: json.dumps(value) for key, value in given.items()})
        return json.loads(fetch(server, f"/api/rows?{query}")[1])

    with serving(tmp_path) as server:
        assert rows(server, False)["error"].endswith("The incidents were not searched.")
        assert rows(server, True)["total"] == 1
