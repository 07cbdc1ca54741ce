"""`tickwire.read`, through pyarrow, Polars and pandas."""

import datetime
import gzip
import json
import os
import shutil
import struct
import warnings
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest
from support import CRATES, HEADER, REAL_FILE, WAIT, table_text, wait_until

import tickwire

CONSUMERS = [pyarrow.table, polars.DataFrame, pandas.DataFrame.from_arrow]
CAPTURE = CRATES / "tickwire-replay/tests/stored/capture-v1.twc"
JOURNALS = CRATES / "tickwire/tests/stored/orders"


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / "ticks.csv"
        path.write_text(text)
        return path

    return write


def rows_of(path, **options):
    """The rows, with times as integers, since a datetime has no nanoseconds."""
    table = pyarrow.table(tickwire.read(path, **options))
    as_integer = {pyarrow.timestamp("ns", "UTC"): pyarrow.int64()}
    schema = [(field.name, as_integer.get(field.type, field.type)) for field in table.schema]
    return table.cast(pyarrow.schema(schema)).to_pylist()


def assert_same(rows, printed):
    """Each key that the program prints is a column with the same value."""
    assert len(rows) == len(printed) > 0
    for row, event in zip(rows, printed, strict=True):
        for key, value in event.items():
            ours = row["venue_bytes"].hex() if key == "venue_hex" else row[key]
            if isinstance(ours, Decimal):
                value = Decimal(value)
            elif isinstance(ours, datetime.date):
                ours = ours.isoformat()
            assert ours == value or (key, ours, value) == ("possible_duplicate", False, None), key


@pytest.mark.filterwarnings("ignore::tickwire.TickwireWarning")
@pytest.mark.parametrize(
    "name",
    [REAL_FILE, "vnpy1_RM705.csv", "glbx_mbp-1.dbn.zst", "dbn_trades.dbn"],
)
def test_real_files_give_the_values_found_by_other_readers(samples, program, name):
    expected = json.loads((samples / "expected.json").read_text())[name]
    rows = rows_of(samples / name)
    assert len(rows) == expected["records"]
    assert rows[0]["time_ns"] == expected["first"]["utc_ns"]
    assert rows[-1]["time_ns"] == expected["last"]["utc_ns"]
    for key in ["last", "bid", "ask"]:
        assert sum(row[key] or 0 for row in rows) == Decimal(expected[f"sum_{key}"])
    assert_same(rows, program.events("tick", "ticks", samples / name))


@pytest.mark.parametrize("consume", CONSUMERS)
def test_each_library_gets_exact_prices_and_zoned_nanoseconds(file, consume):
    path = file("symbol,time,last\nZNU4,2024-06-14T13:00:00.123456789Z,-123456.003906251\n")
    table = pyarrow.table(consume(tickwire.read(path)))
    assert table["last"].to_pylist() == [Decimal("-123456.003906251")]
    assert table["time_ns"].type == pyarrow.timestamp("ns", "UTC")
    assert table["time_ns"][0].value == 1718370000123456789
    assert table["bid"].null_count == 1


@pytest.mark.parametrize("consume", CONSUMERS)
def test_a_bad_row_after_the_first_batch_fails_the_consumer(file, consume):
    reader = tickwire.read(file(table_text(20_000) + "20240614,rb2410,09:01:00,0,oops\n"))
    with pytest.raises(Exception, match="line 20002"):
        consume(reader)


@pytest.mark.parametrize("rows", [16_384, 40_000])
def test_a_long_file_comes_whole_in_batches(file, rows):
    batches = list(pyarrow.RecordBatchReader.from_stream(tickwire.read(file(table_text(rows)))))
    assert max(map(len, batches)) == 16_384
    assert pyarrow.Table.from_batches(batches)["last"].to_pylist() == list(range(1, rows + 1))


def test_each_consumer_starts_from_the_first_row(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader = tickwire.read(file(table_text(3)).name)
    monkeypatch.chdir("/")
    assert [len(consume(reader)) for consume in CONSUMERS] == [3, 3, 3]


def test_a_bad_row_is_an_error_or_else_a_warning(file):
    path = file(table_text(5) + "20240614,rb2410,09:01:00,0,oops\n")
    with pytest.raises(tickwire.Error, match=r"ticks\.csv, line 7"):
        tickwire.read(path)
    with pytest.warns(tickwire.TickwireWarning, match="skipped") as given:
        assert len(rows_of(path, skip_bad=True)) == 5
    assert "line 7" in str(given[0].message)


def test_each_file_of_a_loop_gives_its_own_warnings(tmp_path):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("default")
        for day in ["monday", "tuesday"]:
            table, capture = tmp_path / f"{day}.csv", tmp_path / f"{day}.twc"
            table.write_text(table_text(5) + "20240614,rb2410,09:01:00,0,oops\n")
            tickwire.read(table, skip_bad=True)
            tickwire.read(shutil.copy(CAPTURE, capture))
    for words in ["were skipped", "lacks messages"]:
        [first, second] = [str(it.message) for it in given if words in str(it.message)]
        assert ("monday" in first, "tuesday" in second) == (True, True)


def test_a_pipe_has_only_one_consumer():
    source, sink = os.pipe()
    with open(sink, "w") as pipe:
        pipe.write(table_text(3))
    with open(source):
        reader = tickwire.read(f"/dev/fd/{source}")
        assert len(pyarrow.table(reader)) == 3
        with pytest.raises(tickwire.Error, match="only one consumer"):
            pyarrow.table(reader)


def test_a_field_can_be_in_no_column(file):
    path = file(HEADER.strip() + ",BidPrice1\n20240614,rb2410,09:00:00,0,9,7.5\n")
    assert [rows_of(path, columns=it)[0]["bid"] for it in [{}, {"bid": None}]] == [7.5, None]


@pytest.mark.filterwarnings("ignore::tickwire.TickwireWarning")
@pytest.mark.parametrize(("path", "name"), [(CAPTURE, "key"), (JOURNALS / "journal", "id")])
def test_pandas_keeps_ids_as_integers_beside_nulls(path, name):
    column = pandas.DataFrame.from_arrow(tickwire.read(path))[name]
    assert (column.dtype, column.hasnans) == (pandas.UInt64Dtype(), True)
    assert list(column.dropna()) == [row[name] for row in rows_of(path) if row[name] is not None]


def test_a_table_with_no_rows_has_its_columns(file):
    with pytest.warns(tickwire.TickwireWarning, match="no ticks"):
        table = pyarrow.table(tickwire.read(file(HEADER)))
    assert (len(table), table.column_names[:3]) == (0, ["instrument", "time_ns", "last"])


def test_flags_are_keywords(file):
    path = file("When;Px;Type\n08:30:00;1,5;T\n08:30:01;2,5;Q\n08:30:02;3,5;T\n08:30:03;4,5;T\n")
    rows = rows_of(
        path,
        instrument="ESU4",
        date=datetime.date(2024, 6, 14),
        tz="America/Chicago",
        columns={"time": "When", "last": 2},
        rows={"Type": ["T"]},
        decimal="comma",
        from_="2024-06-14T08:30:01",
        until=datetime.datetime(2024, 6, 14, 13, 30, 3, tzinfo=datetime.timezone.utc),
    )
    found = [(row["instrument"], row["time_ns"], row["last"]) for row in rows]
    assert found == [("ESU4", 1718371802 * 10**9, Decimal("3.5"))]


@pytest.mark.parametrize(
    "options",
    [
        {"tz": "Mars/Base"},
        {"depth": 6},
        {"subsecond": "half"},
        {"time_format": "roman"},
        {"date_order": "ymd"},
        {"night": {"2024-06-17": "never"}},
        {"group": "nowhere"},
        {"port": 70_000},
        {"max_expansion": -1},
        {"instrument": []},
    ],
)
def test_a_bad_option_is_named(file, options):
    with pytest.raises(tickwire.OptionError, match=f"bad (option `|--){next(iter(options))}"):
        tickwire.read(file(table_text(1)), **options)


def test_what_cannot_be_read_fails_at_once(tmp_path):
    with pytest.raises(tickwire.Error, match=r"missing\.csv: .*No such file"):
        tickwire.read(tmp_path / "missing.csv")
    with pytest.raises(tickwire.Error, match=tmp_path.name):
        tickwire.read(tmp_path)
    with pytest.raises(tickwire.OptionError, match="at least one"):
        tickwire.read([])


def test_files_are_merged_by_time_however_they_were_saved(tmp_path):
    paths = [tmp_path / "行情.csv", tmp_path / "b.csv.gz"]
    paths[0].write_text(table_text(2), encoding="utf-8-sig", newline="\r\n")
    paths[1].write_bytes(gzip.compress(table_text(2).replace("rb", "ag").encode()))
    assert [row["instrument"] for row in rows_of(paths)] == ["rb2410", "ag2410"] * 2


def test_depth_adds_levels(file):
    path = file(HEADER.strip() + ",BidPrice2,BidVolume2\n20240614,rb2410,09:00:00,0,9,7.5,4\n")
    assert "bid_2" not in rows_of(path)[0]
    [row] = rows_of(path, depth=2)
    assert (row["bid_2"], row["bid_size_2"], row["ask_2"]) == (Decimal("7.5"), 4, None)


def test_a_packet_is_a_row_with_its_payload(tmp_path):
    udp = struct.pack("!HHHH", 1, 5000, 11, 0) + b"abc"
    ip = struct.pack("!BBHIBBH4B4B", 0x45, 0, 31, 0, 1, 17, 0, 192, 0, 2, 1, 239, 1, 1, 1)
    frame = bytes(12) + b"\x08\x00" + ip + udp
    head = struct.pack("<IHHQII4I", 0xA1B2C3D4, 2, 4, 0, 65535, 1, 1718370000, 5, 45, 45)
    (tmp_path / "feed.pcap").write_bytes(head + frame)
    [row] = rows_of(tmp_path / "feed.pcap", port=5000, group="239.1.1.1")
    assert (row["event"], row["payload"], row["time_ns"]) == (
        "message",
        b"abc",
        1718370000000005000,
    )


@pytest.mark.filterwarnings("ignore::tickwire.TickwireWarning")
def test_a_stored_capture_gives_its_messages_and_losses(program):
    path = CAPTURE
    with pytest.warns(tickwire.TickwireWarning, match="lacks messages"):
        rows = rows_of(path)
    lost = [row for row in rows if row["event"] == "lost"]
    assert_same(lost, program.events("lost", "ticks", path))
    payloads = [row["payload"].hex() for row in rows if row["event"] == "message"]
    assert payloads == [event["hex"] for event in program.events("message", "ticks", path)]


def test_a_recorded_tick_has_its_capture_time(program, url, tmp_path):
    path, repair = tmp_path / "feed.twc", f"{url}-repair"
    with tickwire.Publisher(url, recovery=repair) as publisher:
        listener = program.start(
            "listen", url, "--recovery", repair, "--from-start", "--record", path
        )
        wait_until(lambda: publisher.counters()["recovery_subscribers"])
        publisher.publish_tick(tickwire.Tick("rb2410", 5, Decimal("3667.4")))
    assert listener.wait(WAIT) == 0
    [row] = rows_of(path)
    assert (row["event"], row["time_ns"], row["last"]) == ("tick", 5, Decimal("3667.4"))
    assert row["captured_ns"] > 5
    assert_same([row], program.events("tick", "ticks", path))


@pytest.mark.parametrize("name", ["journal", "busy-journal"])
def test_a_stored_journal_reads_as_the_program_prints_it(program, name):
    folder = JOURNALS / name
    assert_same(rows_of(folder), program.events("entry", "journal", folder))
    assert polars.DataFrame(tickwire.read(folder)).height == len(rows_of(folder))
    with pytest.raises(tickwire.OptionError, match="is a journal"):
        tickwire.read(folder, instrument="ru1901")
