import contextlib
import gzip
import json
import random
import tracemalloc
import warnings

import pyarrow
import pytest

from rllib_tools import EpisodeFileError, EpisodeFileWarning, read_episodes
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.reading import lines
from rllib_tools.episodes.reading.catalog import Catalog
from tests.episodes.samples import evaluation, line, sample
from tests.helpers import ROOT

CLEAN = evaluation()
BOM = b"\xef\xbb\xbf"


def rewritten(change=lambda row: row, **options):
    rows = [json.dumps(change(json.loads(text)), **options) for text in CLEAN.splitlines()]
    return "\n".join(rows).encode() + b"\n"


def zstd(data):
    return pyarrow.Codec("zstd").compress(data, asbytes=True)


SAVED_AS = {
    "bom": BOM + CLEAN,
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "1.0 for 1": CLEAN.replace(b'"format":1', b'"format":1.0')
    .replace(b":3,", b":3.0,")
    .replace(b"[0,1,0]", b"[0.0,1.0,0.0]"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b"\n\n\t\r\n"),
    "no last newline": CLEAN.rstrip(),
    "utf-16": CLEAN.decode().replace("\n", "\r\n").encode("utf-16"),
    "spaces and escapes": rewritten(),
    "sorted keys": rewritten(sort_keys=True, separators=(",", ":")),
    "reversed keys": rewritten(lambda row: dict(reversed(row.items())), separators=(",", ":")),
    "unknown fields": rewritten(lambda row: {"note": [1], **row}),
    "jq": rewritten(indent=2).replace(b"-0.0", b"-0"),
    "jq -c": CLEAN.replace(b"1.0,", b"1,").replace(b"-0.0", b"-0"),
    "cat of files without a last newline": CLEAN.replace(b"\n", b""),
    "cat of files with a bom": BOM + CLEAN.replace(b"\n", b"\n" + BOM),
    "cat of files with both": CLEAN.replace(b"\n", BOM),
    "shuffled": b"".join(reversed(CLEAN.splitlines(keepends=True))),
    "gzip": gzip.compress(CLEAN),
    "gzip of shuffled": gzip.compress(b"".join(reversed(CLEAN.splitlines(keepends=True)))),
    "cat of gzips": b"".join(map(gzip.compress, CLEAN.splitlines(keepends=True))),
    "cat of zstds": b"".join(map(zstd, CLEAN.splitlines(keepends=True))),
}


@pytest.fixture
def save(tmp_path):
    def write(data, name="e.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    return write


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_users_save_it_reads_like_a_clean_one(save, way):
    episodes = list(read_episodes(save(SAVED_AS[way]), strict=True))
    assert [line(episode) for episode in episodes] == CLEAN.splitlines(keepends=True)


def test_order_and_filters_across_an_experiment(save, tmp_path):
    save(evaluation(trial="b", iteration=10) + evaluation(trial="a", iteration=100), "joined.jsonl")
    save(gzip.compress(evaluation(trial="a", iteration=9)), "PPO_a/episodes/x.jsonl.gz")
    save(evaluation(trial="b", iteration=2), "PPO_b/episodes/x.jsonl")
    save(b"{}", "PPO_b/result.json")
    save(b"half", "PPO_b/episodes/.123.partial")

    def found(**filters):
        episodes = list(read_episodes(tmp_path, **filters))
        assert [episode.index for episode in episodes] == [0, 1, 2] * (len(episodes) // 3)
        return [(episode.trial, episode.iteration) for episode in episodes[::3]]

    assert found() == [("a", 9), ("a", 100), ("b", 2), ("b", 10)]
    assert found(iteration=10) == [("b", 10)]
    assert found(iteration=range(5, 50)) == found(iteration=[10, 9]) == [("a", 9), ("b", 10)]
    assert found(trial="a") == found(trial="PPO_Env_a_0_2026") == [("a", 9), ("a", 100)]
    assert found(trial=["run-b"], iteration=2) == [("b", 2)]
    with pytest.warns(EpisodeFileWarning, match="Trials: a, b. Iterations: 2, 9, 10, 100"):
        assert found(iteration=3) == []
    assert found(iteration="last") == [("a", 100), ("b", 10)]
    assert found(iteration=["first", "9-10"], trial="b") == [("b", 2), ("b", 10)]
    with pytest.raises(TypeError, match="iteration must be like"):
        found(iteration=1.5)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200] + b"\n",
        lambda text: text[:-30] + b"\n",
        lambda text: text[:-7],
        lambda text: text.replace(b'"actions":[0,1,0]', b'"actions":[0,1]'),
        lambda text: text.replace(b'"actions":[0,1,0]', b'"actions":[0,0.5,0]'),
        lambda text: text.replace(b'"rewards":[1.0', b'"rewards":[null'),
        lambda text: text.replace(b'"length":3', b'"length":"3"'),
        lambda text: text.replace(b'"float32"', b'"O"'),
        lambda text: text.replace("é".encode(), b"\xe9"),
    ],
)
def test_a_damaged_line_is_named_and_the_rest_is_read(save, damage):
    first, second, third = CLEAN.splitlines(keepends=True)
    path = save(first + damage(second) + third)
    with pytest.warns(EpisodeFileWarning) as caught:
        assert [episode.index for episode in read_episodes(path)] == [0, 2]
    assert any(f"{path}, line 2" in str(warning.message) for warning in caught)
    with pytest.raises(EpisodeFileError, match="line 2"):
        list(read_episodes(path, strict=True))


def test_a_part_of_an_evaluation_is_not_passed_off_as_whole(save):
    path = save(line(sample(0)))
    with pytest.warns(EpisodeFileWarning, match="only 1 of the 3 episodes"):
        assert len(list(read_episodes(path))) == 1


@pytest.mark.parametrize("pack", [gzip.compress, zstd])
def test_a_torn_compressed_file_gives_what_is_whole(save, pack):
    path = save(pack(CLEAN) + pack(evaluation(iteration=2))[:-100])
    with pytest.warns(EpisodeFileWarning) as caught:
        episodes = list(read_episodes(path))
    assert [(e.iteration, e.index) for e in episodes][:3] == [(1, 0), (1, 1), (1, 2)]
    assert "cannot be read" in str(caught[0].message)


def test_a_copy_is_read_once(save, tmp_path):
    save(CLEAN)
    save(gzip.compress(CLEAN), "e.jsonl.gz")
    with pytest.warns(EpisodeFileWarning, match="repeats 3 episodes"):
        assert len(list(read_episodes(tmp_path))) == 3


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.replace(b'"format":1', b'"format":2'), "format 2.*Upgrade rllib_tools"),
        (b'{"prompt": "hello"}\n' * 100, "not an rllib_tools episode"),
        (b'{"type": "SampleBatch"}\n', "JsonReader"),
        (b"a,b\n1,2\n", "line 1, is torn, damaged or not JSON"),
        (b"[\n" + CLEAN.replace(b"\n", b",\n") + b"]", "JSON array"),
        (b"", "is empty"),
    ],
    ids=["newer", "foreign", "rllib", "csv", "array", "empty"],
)
def test_a_file_of_another_kind_is_named(save, tmp_path, data, message):
    with pytest.raises(EpisodeFileError, match=message):
        read_episodes(save(data))
    save(CLEAN, "good.jsonl")
    with pytest.warns(EpisodeFileWarning, match=message):
        assert len(list(read_episodes(tmp_path))) == 3


def test_a_missing_path_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(EpisodeFileError, match="absent does not exist"):
        read_episodes(tmp_path / "absent")
    with pytest.raises(EpisodeFileError, match=r"holds no episode files.*RecordEvaluation"):
        read_episodes(tmp_path)
    with pytest.raises(EpisodeFileError, match="Cannot open"):
        read_episodes("nonsense://bucket/run")


@contextlib.contextmanager
def peak_below(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "message"), [([4, 2**40], "limit of 8 GiB"), ([4, 2**30], "larger than its data")]
)
def test_an_array_past_the_limit_is_refused_before_it_is_allocated(save, shape, message):
    array = {"$type": "array", "dtype": "uint8", "shape": shape, "codec": "lz4", "base64": "AAAA"}
    path = save(rewritten(lambda row: {**row, "dtypes": {}, "observations": array}))
    with peak_below(2**26), pytest.raises(EpisodeFileError, match=message):
        list(read_episodes(path, strict=True))


def test_a_line_past_the_limit_is_refused_before_it_is_allocated(save):
    path = save(zstd(b"[" * 2**24) * (record.MAX_LINE_BYTES // 2**24 + 1))
    with peak_below(2**28), pytest.raises(EpisodeFileError, match="limit of 2 GiB"):
        read_episodes(path)


@pytest.mark.parametrize("way", SAVED_AS)
def test_lines_longer_than_one_read(save, monkeypatch, way):
    path = save(SAVED_AS[way])
    for size in (*range(20, 40), 600):  # so that a read ends at each letter of a key
        monkeypatch.setattr(lines, "_PIECE", size)
        episodes = read_episodes(path, strict=True)
        assert [line(episode) for episode in episodes] == CLEAN.splitlines(keepends=True)


@pytest.mark.parametrize("end", [b"\n", b""])
def test_a_long_torn_line_is_not_listed(save, end):
    torn = line(sample(0, infos=[{"pad": "." * 2**24}] * 4))[:-100]
    with pytest.warns(EpisodeFileWarning, match="line 1, is torn"):
        entries = Catalog(save(torn + end + line(sample(1)))).entries
    assert [entry.index for entry in entries] == [1]


def test_fuzzed_files_raise_only_our_error(save):
    generator = random.Random(0)
    seeds = [CLEAN, (ROOT / "tests/data/format_1.jsonl").read_bytes()]
    tokens = [b"null", b"[]", b"{}", b"-1", b"1e999", b'"x"', b"[" * 2000, b"9" * 30, b"\n", b"\0"]
    outcomes = set()
    for _ in range(1500):
        data = bytearray(generator.choice(seeds))
        for _ in range(generator.randint(1, 3)):
            at = data.find(b":", generator.randrange(len(data))) + 1
            end = data.find(b",", at) if generator.random() < 0.7 else at + generator.randint(0, 9)
            data[at:end] = generator.choice(tokens)
        if generator.random() < 0.2:
            data = bytearray(generator.choice([gzip.compress, zstd])(bytes(data)))
            data[generator.randrange(len(data))] ^= 0xFF
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", EpisodeFileWarning)
            try:
                episodes = read_episodes(save(data), strict=generator.random() < 0.3)
                outcomes.add(len([repr(episode) for episode in episodes]))
            except EpisodeFileError:
                outcomes.add("refused")
    assert outcomes >= {"refused", 1, 2, 3}


def test_a_record_joined_to_a_torn_one_is_read_wherever_the_tear_is(save):
    first, *others = CLEAN.splitlines(keepends=True)
    for tear in range(first.index(b'"run_id"'), len(first) - 2):
        with pytest.warns(EpisodeFileWarning) as caught:
            episodes = list(read_episodes(save(first[:tear] + b"".join(others))))
        assert [episode.index for episode in episodes] == [1, 2], first[:tear]
        assert any("line 1, is torn" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("padding", [0, 50_000])
def test_an_info_that_looks_like_a_record_stays_an_info(save, padding):
    infos = [{"pad": "." * padding}, {"format": 1, "episode_id": "mine"}, {}, {}]
    for data in (evaluation(infos=infos), evaluation(infos=infos).replace(b"\n", b"")):
        assert [e.infos for e in read_episodes(save(data), strict=True)] == [infos] * 3


def test_long_records_that_share_a_line_are_parted(save):
    bare = len(line(sample(infos=[{"pad": ""}, {}, {}, {}], count=2)))
    for size in (4096, 2**20 - 30, 2**20, 2**21):  # around the end of one read
        infos = [{"pad": "." * (size - bare)}, {}, {}, {}]
        path = save(evaluation(2, infos=infos).replace(b"\n", b""))
        assert [episode.index for episode in read_episodes(path, strict=True)] == [0, 1]
