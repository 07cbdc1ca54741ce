"""The program's archive, as a subscriber's source and as a folder to read."""

import itertools
import time

import pyarrow
import pytest
from support import WAIT, next_of, wait_until

import tickwire
from tickwire import Subscriber, Tick, events


def first_ticks(subscriber, count):
    heard = (event for event in subscriber.events(WAIT) if isinstance(event, events.Message))
    return [(it.tick.time_ns, it.origin) for it in itertools.islice(heard, count)]


def test_a_run_that_is_over_comes_from_the_archive(program, udp_url, url, tmp_path):
    repair, folder = f"{url}-repair", tmp_path / "archive"
    options = ["--dir", folder, "--serve", url, "--recovery", repair, "--idle", "yield"]
    archive = program.start("archive", udp_url, *options)
    before = time.time_ns()
    with tickwire.Publisher(udp_url, recovery=repair) as publisher:
        wait_until(lambda: publisher.counters()["recovery_subscribers"])
        for time_ns in [1, 2, 3]:
            publisher.publish_tick(Tick("rb2410", time_ns))

    quiet, source = f"{url}-quiet", {"archive": url, "archive_wait": WAIT}
    stored = [(1, "archive"), (2, "archive"), (3, "archive")]
    with Subscriber(quiet, start="beginning", **source) as subscriber:
        run = next_of(subscriber, events.Started).run
        assert (first_ticks(subscriber, 3), subscriber.archive_error) == (stored, None)
    with Subscriber(quiet, start=(run, 2), **source) as subscriber:
        assert first_ticks(subscriber, 1) == stored[2:]
    with Subscriber(quiet, start=before, **source) as subscriber:
        assert first_ticks(subscriber, 3) == stored

    archive.terminate()
    assert archive.wait(WAIT) == 0
    assert pyarrow.table(tickwire.read(folder))["time_ns"].cast("int64").to_pylist() == [1, 2, 3]


def test_a_place_needs_an_archive(url):
    with pytest.raises(tickwire.OptionError, match="archive"):
        Subscriber(url, start=(1, 2))
