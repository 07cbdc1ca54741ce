"""Sessions, against the program's gateway and its paper venue, which bids 99 and offers 101."""

import contextlib
import socket
from decimal import Decimal

import pyarrow
import pytest
from support import CRATES, WAIT, log_on, next_of

import tickwire
from tickwire import Session, events

#: A test on a loaded host may go long without a poll.
PATIENT = {"keepalive": WAIT}


@pytest.fixture
def gateway(program, url, tmp_path):
    options = ["--journal", tmp_path / "journal", "--control", f"{url}-control", "--idle", "yield"]
    return program.start("gateway", url, *options)


@pytest.fixture
def session(gateway, url):
    with Session(url, "desk", **PATIENT) as session:
        session.wait_ready(lambda _: None, WAIT)
        yield session


def missed_reports(url, **options):
    missed = []
    with Session(url, "desk", **PATIENT, **options) as session:
        session.wait_ready(missed.append, WAIT)
    assert isinstance(missed[-1], events.Ready)
    return [event for event in missed if isinstance(event, events.Report)]


def test_an_order_is_filled_replaced_and_cancelled(session, tmp_path):
    order = session.order("paper", "ru1901", "buy", 8, Decimal("101.5"), exchange="SHFE")
    assert session.in_flight == 1
    assert next_of(session, events.Outcome) == events.Outcome(order, "accepted", earlier=False)
    assert next_of(session, events.Report).kind == "accepted"
    fill = next_of(session, events.Report)
    assert (fill.kind, fill.order_id, fill.side, fill.exchange) == ("fill", order, "buy", "SHFE")
    assert (fill.fill_quantity, fill.fill_price, fill.filled, fill.open) == (5, 101, 5, 3)

    request = session.replace(order, 7, "100.25")
    report = next_of(session, events.Report)
    assert (report.kind, report.request_id, report.open) == ("replaced", request, 2)
    assert report.price == Decimal("100.25")
    request = session.cancel(order, venue_bytes=b"desk=7")
    report = next_of(session, events.Report)
    assert (report.kind, report.request_id, session.in_flight) == ("cancelled", request, 0)

    journal = pyarrow.table(tickwire.read(tmp_path / "journal"))
    rows = journal.select(["kind", "price", "venue_bytes", "sent"]).to_pylist()
    assert [tuple(row.values())[:3] for row in rows if row["sent"]] == [
        ("order", Decimal("101.5"), b""),
        ("replace", Decimal("100.25"), b""),
        ("cancel", None, b"desk=7"),
    ]


def test_a_login_states_positions_and_working_orders(session, url):
    order = session.order("paper", "ru1901", "sell", 8, 99)
    while next_of(session, events.Report).kind != "fill":
        pass
    session.close()
    heard = []
    with Session(url, "desk", **PATIENT) as again:
        again.wait_ready(heard.append, WAIT)
        assert again.is_venue_ready
    [state] = [event for event in heard if isinstance(event, events.State)]
    assert state.positions == (events.Position("paper", "ru1901", 0, 0, 5, 0, net=-5),)
    assert [(it.id, it.side, it.price, it.quantity, it.filled) for it in state.orders] == [
        (order, "sell", 99, 8, 5)
    ]
    assert not [event for event in heard if isinstance(event, events.Unknown)]


def test_an_operators_commands_are_rows_of_the_journal(session, program, url, tmp_path):
    assert program.start("control", f"{url}-control", "halt", "paper").wait(WAIT) == 0
    rows = pyarrow.table(tickwire.read(tmp_path / "journal")).drop_columns("time_ns").to_pylist()
    assert [row["command"] for row in rows if row["kind"] == "command"] == ["halt paper"]
    assert [row["mode"] for row in rows if row["kind"] == "account"] == ["halted"]


def test_a_rejection_names_its_rule(session):
    order = session.order("paper", "ru1901", "sell", 101, 200)
    assert next_of(session, events.Outcome) == events.Outcome(order, "rejected", earlier=False)
    assert next_of(session, events.Report).rule == "order_size"


def test_a_missing_price_never_makes_a_market_order(session):
    session.order("paper", "ru1901", "buy", 1, None)
    assert next_of(session, events.Report).rule == "malformed"
    session.order("paper", "ru1901", "buy", 6, order_type="market")
    kinds = [next_of(session, events.Report).kind for _ in range(3)]
    assert kinds == ["accepted", "fill", "cancelled"]


def test_a_bad_order_is_not_sent(session):
    with pytest.raises(TypeError, match="Decimal"):
        session.order("paper", "ru1901", "buy", 1, 100.1)
    with pytest.raises(tickwire.OptionError, match="buy, sell"):
        session.order("paper", "ru1901", "long", 1, 100)
    assert session.counters()["requests"] == 0


@pytest.mark.parametrize("block", [lambda it: it, contextlib.closing], ids=["with", "finally"])
@pytest.mark.parametrize("fails", [False, True])
def test_a_report_whose_handler_failed_comes_again(gateway, url, fails, block):
    with contextlib.suppress(KeyError), block(Session(url, "desk", **PATIENT)) as session:
        session.wait_ready(lambda _: None, WAIT)
        session.order("paper", "ru1901", "buy", 1, 100)
        report = next_of(session, events.Report)
        if fails:
            raise KeyError
    assert [it.seq for it in missed_reports(url)] == ([report.seq] if fails else [])
    assert [it.seq for it in missed_reports(url, resume_after=0)] == [report.seq]


def test_a_stale_feed_stops_orders(gateway, url):
    with (
        tickwire.Subscriber(f"{url}-feed") as feed,
        Session(url, "desk", guards=[feed], **PATIENT) as session,
    ):
        merged = tickwire.merge(feed, session, timeout=WAIT)
        next(event for event in merged if isinstance(event, events.Ready))
        with pytest.raises(tickwire.SendError, match="the feed is stale") as refused:
            session.order("paper", "ru1901", "buy", 1, 100)
    assert refused.value.reason == "guarded"


def test_a_gateway_that_stops_is_an_event(session, gateway):
    gateway.terminate()
    assert next_of(session, events.Disconnected).cause
    assert not session.is_ready


def test_a_venue_that_comes_and_goes_is_an_event(program, url, tmp_path):
    changes = (events.VenueDown, events.VenueReady, events.Unknown)
    with socket.create_server(("127.0.0.1", 0)) as broker, Session(url, "desk", **PATIENT) as it:
        broker.settimeout(WAIT)
        (tmp_path / "fix.cfg").write_text(
            "[SESSION]\nBeginString=FIX.4.4\nSenderCompID=DESK\nTargetCompID=BROKER\n"
            f"SocketConnectHost=127.0.0.1\nSocketConnectPort={broker.getsockname()[1]}\n"
            f"LogonTimeout={WAIT}\n"
        )
        options = ["--journal", tmp_path / "j", "--fix", tmp_path / "fix.cfg", "--idle", "yield"]
        program.start(
            "gateway", url, "--config", CRATES.parent / "examples/c/limits.toml", *options
        )
        assert next_of(it, changes) == events.VenueDown()
        next_of(it, events.Ready)
        assert (it.is_ready, it.is_venue_ready) == (True, False)
        with broker.accept()[0] as connection:
            log_on(connection)
            assert (next_of(it, changes), it.is_venue_ready) == (events.VenueReady(), True)
        assert (next_of(it, changes), it.is_venue_ready) == (events.VenueDown(), False)


def test_a_time_out_in_the_handlers_place_is_refused_at_once(url):
    with Session(url, "desk") as session, pytest.raises(TypeError, match="callable, and is 5"):
        session.wait_ready(5)


def test_with_no_gateway_nothing_is_sent(url):
    with Session(url, "desk") as session:
        with pytest.raises(TimeoutError, match=r"not ready in 50ms: .*answer"):
            session.wait_ready(print, timeout=0.05)
        with pytest.raises(tickwire.SendError, match="not connected"):
            session.order("paper", "ru1901", "buy", 1, 100)


def test_a_key_is_needed_where_the_gateway_has_keys(program, url, tmp_path):
    key = tmp_path / "desk.key"
    key.write_text("0123456789abcdef" * 4)
    key.chmod(0o600)
    program.start(
        "gateway", url, "--journal", tmp_path / "j", "--keys", tmp_path, "--idle", "yield"
    )
    with Session(url, "desk") as session, pytest.raises(tickwire.Error, match="key"):
        session.wait_ready(print, WAIT)
    assert missed_reports(url, key_file=key) == []
