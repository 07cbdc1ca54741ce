"""Forks, multiprocessing, Ctrl-C and the installed files."""

import gc
import importlib.metadata
import multiprocessing
import os
import subprocess
import sys

import pyarrow
import pytest
from support import WAIT, interrupt, messages, table_text

import tickwire

METHODS = ["fork", "spawn", "forkserver"]


def count_rows(reader):
    return pyarrow.RecordBatchReader.from_stream(reader).read_all().num_rows


def publish_three(url):
    with tickwire.Publisher(url) as publisher:
        return [publisher.publish(b"%d" % number) for number in range(3)]


def in_a_fork(job):
    child = multiprocessing.get_context("fork").Process(target=job, daemon=True)
    child.start()
    child.join(WAIT)
    assert child.exitcode == 0


@pytest.fixture
def long_file(tmp_path):
    """Its reading thread is still at work when `read` returns."""
    (tmp_path / "long.csv").write_text(table_text(70_000))
    return tmp_path / "long.csv"


@pytest.mark.parametrize("method", METHODS)
def test_workers_read_publish_and_raise(method, url, tmp_path):
    (tmp_path / "ticks.csv").write_text(table_text(5))
    reader = tickwire.read(tmp_path / "ticks.csv")
    with (
        tickwire.Subscriber(url) as subscriber,
        multiprocessing.get_context(method).Pool(1) as pool,
    ):
        assert pool.apply_async(count_rows, [reader]).get(WAIT) == 5
        assert pool.apply_async(publish_three, [url]).get(WAIT) == [1, 2, 3]
        with pytest.raises(tickwire.OptionError, match="bad endpoint"):
            pool.apply_async(publish_three, ["nowhere"]).get(WAIT)
        assert [message.payload for message in messages(subscriber)] == [b"0", b"1", b"2"]


def test_a_forked_child_cannot_use_or_disturb_its_parents_endpoints(url):
    subscriber, publisher = tickwire.Subscriber(url), tickwire.Publisher(url)
    session = tickwire.Session(f"{url}-orders", "desk")

    def child():
        nonlocal subscriber, publisher, session
        for call in [subscriber.poll, lambda: publisher.publish(b""), lambda: session.cancel(1)]:
            with pytest.raises(tickwire.Error, match="belongs to the parent process"):
                call()
        publisher.close()
        session.close()
        subscriber = publisher = session = None
        gc.collect()

    publisher.publish(b"before")
    in_a_fork(child)
    publisher.publish(b"after")
    publisher.close()
    assert [message.payload for message in messages(subscriber)] == [b"before", b"after"]


def test_a_forked_child_reads_a_reader_anew_and_no_begun_stream(long_file):
    reader = tickwire.read(long_file)
    begun = pyarrow.RecordBatchReader.from_stream(tickwire.read(long_file))

    def child():
        assert count_rows(reader) == 70_000
        with pytest.raises(pyarrow.ArrowException, match="belongs to the parent process"):
            begun.read_all()

    in_a_fork(child)
    assert (count_rows(reader), begun.read_all().num_rows) == (70_000, 70_000)


@pytest.mark.parametrize(
    "wait",
    [
        "list(tickwire.Subscriber(url))",
        "tickwire.Subscriber(url).poll(3600)",
        "tickwire.Session(url, 'desk').wait_ready(print, 3600)",
        "tickwire.Publisher(url, linger=3600).close()",
        "tickwire.read(pipe)",
        "pyarrow.table(stalled())",
        "with contextlib.suppress(polars.exceptions.ComputeError): polars.DataFrame(stalled())",
    ],
)
def test_ctrl_c_ends_a_wait(wait, url, tmp_path, long_file):
    os.mkfifo(tmp_path / "pipe")
    library = next((name for name in ["polars", "pyarrow"] if name in wait), "os")
    # The timer's line comes only if the wait has released the GIL.
    script = f"""
import contextlib, os, threading, {library}
url, pipe, file = sys.argv[1:]
waiting = threading.Timer(0.2, print, ["waiting"])
def stalled():
    kept_open = open(os.open(pipe, os.O_RDWR), "wb", buffering=0, closefd=False)
    threading.Thread(target=kept_open.write, args=[open(file, "rb").read()], daemon=True).start()
    reader = tickwire.read(pipe)
    waiting.start()
    return reader
try:
    {"" if "stalled" in wait else "waiting.start()"}
    {wait}
except KeyboardInterrupt:
    print("interrupted")
"""
    assert interrupt(script, url, tmp_path / "pipe", long_file) == "interrupted\n"


def test_the_wheel_is_abi3_and_needs_no_other_package():
    wheel = importlib.metadata.distribution("tickwire")
    assert "Tag: cp310-abi3-" in wheel.read_text("WHEEL")
    assert (wheel.version, wheel.requires) == (tickwire.__version__, None)
    assert {"py.typed", "_native.pyi"} <= {file.name for file in wheel.files}


def test_the_stubs_match_the_compiled_module(tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "tickwire._native"]
    subprocess.run(command, cwd=tmp_path, check=True)
