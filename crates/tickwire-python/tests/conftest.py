"""Peers, files and names for the tests, which run against the installed package."""

import json
import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from support import WAIT


@pytest.fixture
def url():
    return f"shm://python-{uuid.uuid4().hex[:16]}"


@pytest.fixture
def udp_url():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"udp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def samples():
    if "TICKWIRE_SAMPLES" not in os.environ:
        pytest.skip("needs the real files: set TICKWIRE_SAMPLES")
    return Path(os.environ["TICKWIRE_SAMPLES"]) / "ticks"


class Program:
    """The `tickwire` program."""

    def __init__(self, path):
        self.path, self.started = path, []

    def start(self, *arguments):
        self.started.append(subprocess.Popen([self.path, *map(str, arguments)]))
        return self.started[-1]

    def events(self, kind, *arguments):
        command = [self.path, *map(str, arguments), "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=WAIT)
        events = map(json.loads, done.stdout.splitlines())
        return [event for event in events if event.pop("event") == kind]


@pytest.fixture
def program():
    if "TICKWIRE_PROGRAM" not in os.environ:
        pytest.skip("needs the tickwire program: set TICKWIRE_PROGRAM")
    program = Program(os.environ["TICKWIRE_PROGRAM"])
    yield program
    for process in program.started:
        process.terminate()
        process.wait(WAIT)
