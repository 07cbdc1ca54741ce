"""What several test files use."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from tickwire.events import Message

#: The seconds after which a test gives up. None passes by waiting this long.
WAIT = 60
CRATES = Path(__file__).parents[2]
REAL_FILE = "ctp44_shfe_ru1901_friday_night.csv"
HEADER = "ActionDay,InstrumentID,UpdateTime,UpdateMillisec,LastPrice\n"


def table_text(rows):
    """A table whose prices count from 1, a millisecond apart."""
    return HEADER + "".join(
        f"20240614,rb2410,09:{n // 60000:02}:{n // 1000 % 60:02},{n % 1000},{n + 1}\n"
        for n in range(rows)
    )


def wait_until(condition):
    limit = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.01)


def next_of(endpoint, kind):
    return next(event for event in endpoint.events(WAIT) if isinstance(event, kind))


def messages(subscriber):
    """Every message up to the feed's end."""
    return [event for event in subscriber.events(WAIT) if isinstance(event, Message)]


def log_on(connection):
    """Answers a FIX logon as BROKER, and then the test request that makes the venue ready."""
    connection.settimeout(WAIT)
    heard = ""
    script = [(r"\|35=A\|", "A", "98=0|108=30|"), (r"\|112=(.+?)\|", "0", "112={}|")]
    for seq, (awaited, kind, fields) in enumerate(script, 1):
        while not (found := re.search(awaited, heard)):
            chunk = connection.recv(4096)
            assert chunk, heard
            heard += chunk.decode().replace("\x01", "|")
        now = time.strftime("%Y%m%d-%H:%M:%S", time.gmtime())
        body = f"35={kind}|49=BROKER|56=DESK|34={seq}|52={now}|" + fields.format(*found.groups())
        message = f"8=FIX.4.4|9={len(body)}|{body}".replace("|", "\x01").encode()
        connection.sendall(message + b"10=%03d\x01" % (sum(message) % 256))


def interrupt(script, *arguments):
    """Runs a script, sends it SIGINT once it has printed a line, and returns the rest."""
    start = "import signal, sys, tickwire; signal.signal(2, signal.default_int_handler)\n"
    command = [sys.executable, "-uc", start + script, *map(os.fspath, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "waiting\n"
            child.send_signal(signal.SIGINT)
            return child.communicate(timeout=WAIT)[0]
        finally:
            child.kill()
