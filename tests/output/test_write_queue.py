import asyncio
import errno
import threading

import fsspec.implementations.local
import pyarrow.fs
import pytest
from botocore.exceptions import EndpointConnectionError

from rllib_tools.output import write_queue
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import Append, CsvJournal
from rllib_tools.output.write import Call, Tally, Write
from rllib_tools.output.write_queue import WriteQueue


@pytest.fixture
def queue():
    made = WriteQueue()
    yield made
    made.close()


def failing(error):
    def act():
        raise error

    return act


@pytest.mark.expects_fault("the first", "FileNotFoundError")
def test_a_write_that_always_fails_blocks_no_other(queue, tmp_path):
    tally, folder = Tally(), tmp_path / "later"
    queue.submit(Call(failing(PermissionError()), "the first", tally))
    for name in "ab":
        queue.submit(Call((folder / name).touch, name, tally))
    queue.flush()
    assert (tally.errors, queue.num_pending(tally)) == (3, 3)
    folder.mkdir()
    for _ in range(2):
        queue.retry()
        queue.flush()
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b"]
    queue.close()
    assert (tally.errors, tally.lost, queue.num_pending(tally)) == (3, 1, 0)


@pytest.mark.parametrize("error", [TypeError(), OSError(errno.ENAMETOOLONG, "too long")])
@pytest.mark.expects_fault("Cannot write it", "Lost it")
def test_what_can_never_be_written_is_counted_at_once(queue, error):
    queue.submit(Call(failing(error), "it", tally := Tally()))
    queue.flush()
    assert (tally.lost, queue.num_pending(tally)) == (1, 0)


def test_a_long_write_is_waited_for_while_it_gets_on(monkeypatch, said):
    class Long(Write):
        def perform(self, progress):
            for _ in range(30):
                threading.Event().wait(0.05)
                progress()

    monkeypatch.setattr(write_queue, "PATIENCE", 1.0)
    queue = WriteQueue()
    queue.submit(Long("it", tally := Tally()))
    queue.flush()
    assert (queue.num_pending(tally), said()) == (0, [])


@pytest.mark.expects_fault("Lost the")
def test_what_still_hangs_at_the_end_is_reported_lost(queue, monkeypatch, said):
    monkeypatch.setattr(write_queue, "CLOSING_PATIENCE", 0.1)
    answers, tally = threading.Event(), Tally()
    for name in ("the first", "the second"):
        queue.submit(Call(answers.wait, name, tally))
    queue.close()
    assert tally.lost == len(said("Lost the")) == 2
    answers.set()


@pytest.mark.expects_fault("EndpointConnectionError")
def test_no_row_is_lost_to_the_errors_of_an_fsspec_filesystem(queue, tmp_path):
    class Flaky(fsspec.implementations.local.LocalFileSystem):
        down = True

        def _open(self, *args, **kwargs):
            if Flaky.down:
                raise EndpointConnectionError(endpoint_url="the store")
            return super()._open(*args, **kwargs)

    filesystem = pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(Flaky()))
    journal, tally = CsvJournal(Folder(filesystem, str(tmp_path)), "log", ("a",)), Tally()
    for row in b"1\n", b"2\n", b"3\n":
        Flaky.down = row != b"3\n"
        queue.submit(Append(journal, row, "the log", tally))
        queue.flush()
    assert [path.read_text() for path in tmp_path.glob("log/*")] == ["a\n1\n2\n3\n"]
    assert (tally.errors, tally.lost) == (2, 0)


@pytest.mark.expects_fault("Cannot write the first", "Lost the first")
@pytest.mark.parametrize("error", [asyncio.CancelledError(), SystemExit(3), KeyboardInterrupt()])
def test_an_exception_of_any_kind_loses_one_write(queue, tmp_path, said, error):
    tally = Tally()
    queue.submit(Call(failing(error), "the first", tally))
    for name in "ab":
        queue.submit(Call((tmp_path / name).touch, name, tally))
        queue.flush()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    assert (tally.errors, tally.lost, queue.num_pending(tally)) == (1, 1, 0)
    assert not said("Storage has not answered")


@pytest.mark.expects_fault("Cannot clear up after the first", "write the first", "Lost the first")
@pytest.mark.parametrize("is_written", [True, False])
def test_a_release_that_raises_costs_no_other_write(queue, tmp_path, said, is_written):
    class Untidy(Call):
        def release(self, *, lost):
            raise OSError("busy")

    tally = Tally()
    act = (tmp_path / "first").touch if is_written else failing(ValueError())
    queue.submit(Untidy(act, "the first", tally))
    queue.submit(Call((tmp_path / "second").touch, "the second", tally))
    queue.flush()
    assert ((tmp_path / "first").exists(), (tmp_path / "second").exists()) == (is_written, True)
    assert (tally.errors, tally.lost) == ((1, 0) if is_written else (2, 1))
    assert not said("Storage has not answered")
