"""Files, archives and journals as Arrow streams."""

import datetime
import os
import pathlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from ._native import open_stream
from .errors import Error, OptionError

_Path = str | os.PathLike[str]
_Flag = tuple[str, str, str]


class Reader:
    """What `read` returns. Each consumer gets a stream of its own, from the first row."""

    def __init__(self, paths: list[str], flags: list[_Flag], depth: int) -> None:
        self._arguments = (paths, flags, depth)
        # By process, because a forked child has no thread that reads its parent's stream.
        self._unused = {os.getpid(): open_stream(*self._arguments)}

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A capsule with an `ArrowArrayStream`. Any other schema is left to the consumer."""
        if stream := self._unused.pop(os.getpid(), None):
            return stream
        for name in self._arguments[0]:
            if name == "-" or pathlib.Path(name).is_fifo():
                raise Error(f"{name} is a pipe, so only one consumer can read it")
        return open_stream(*self._arguments)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_unused": {}}

    def __repr__(self) -> str:
        return f"<tickwire.Reader of {', '.join(self._arguments[0])}>"


def read(
    path: _Path | Iterable[_Path],
    *,
    depth: int = 1,
    instrument: str | Iterable[str] | None = None,
    date: str | datetime.date | None = None,
    tz: str | None = None,
    columns: Mapping[str, str | int | None] | None = None,
    night: Mapping[str, str] | Mapping[datetime.date, datetime.date] | None = None,
    rows: Mapping[str, str | Iterable[str]] | None = None,
    subsecond: Literal["fraction", "millis", "micros", "nanos"] | None = None,
    time_format: Literal["hhmmss", "hhmmssmmm", "seconds", "millis", "micros", "nanos"]
    | None = None,
    date_order: Literal["mdy", "dmy"] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    from_: str | datetime.datetime | None = None,
    until: str | datetime.datetime | None = None,
    group: str | Iterable[str] | None = None,
    port: int | Iterable[int] | None = None,
    max_expansion: int | None = None,
    skip_bad: bool = False,
) -> Reader:
    """Opens a tick file, a capture, an archive or a journal, for pyarrow, Polars or pandas.

    Several paths are merged by time. `depth` is how many levels of the book become columns, up to
    5. The other keywords are the flags of `tickwire ticks`.
    """
    options = {
        "instrument": instrument,
        "date": date,
        "tz": tz,
        "columns": columns,
        "night": night,
        "rows": rows,
        "subsecond": subsecond,
        "time_format": time_format,
        "date_order": date_order,
        "decimal": decimal,
        "from_": from_,
        "until": until,
        "group": group,
        "port": port,
        "max_expansion": max_expansion,
        "skip_bad": skip_bad or None,
    }
    flags = [flag for name, value in options.items() for flag in _flags(name, "", value)]
    names = map(os.fsdecode, [path] if isinstance(path, str | os.PathLike) else path)
    # A later stream opens the files again, perhaps from another working folder.
    paths = [name if name == "-" else os.path.join(os.getcwd(), name) for name in names]
    return Reader(paths, flags, depth)


def _flags(name: str, key: str, value: object) -> Iterator[_Flag]:
    if isinstance(value, Mapping):
        for inner_key, item in value.items():
            yield from _flags(name, str(inner_key), "" if item is None else item)
    elif isinstance(value, Iterable) and not isinstance(value, str):
        items = list(value)
        if not items:
            # With no flag, the reader would take everything.
            raise OptionError(f"bad option `{name}`: it is empty, so it chooses nothing")
        yield from ((name, key, str(item)) for item in items)
    elif value is not None:
        yield name, key, str(value)
