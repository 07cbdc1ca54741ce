import os
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Literal, final

from typing_extensions import Self, disjoint_base

from .events import Event, Tick

__all__ = [
    "VERSION",
    "Endpoint",
    "Events",
    "Publisher",
    "Session",
    "Subscriber",
    "decode_tick",
    "merge",
    "open_stream",
]

_Price = Decimal | str | int

VERSION: str

@final
class Events:
    def __iter__(self) -> Self: ...
    def __next__(self) -> Event: ...

@disjoint_base
class Endpoint:
    def poll(self, timeout: float = 0.0) -> Event | None: ...
    def events(self, timeout: float | None = None) -> Events: ...
    def counters(self) -> dict[str, int]: ...
    def close(self) -> None: ...
    def __iter__(self) -> Events: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, *_rest: object) -> None: ...

@final
class Subscriber(Endpoint):
    def __new__(
        cls,
        url: str,
        *,
        line_b: str | None = None,
        recovery: str | Sequence[str] | None = None,
        archive: str | None = None,
        archive_wait: float | None = None,
        start: Literal["live", "beginning", "snapshot"] | int | tuple[int, int] | None = None,
        instruments: str | Sequence[str] | None = None,
        keys: Sequence[int] | None = None,
        stream: int = 0,
        delivery: Literal["in_order", "newest_first"] = "in_order",
        hold_time: float | None = None,
        hold_size: tuple[int, int] | None = None,
        gaps: Literal["raise", "yield"] = "raise",
    ) -> Self: ...
    @property
    def fault(self) -> Literal["gap", "stale", "source_down", "two_publishers"] | None: ...
    @property
    def archive_error(self) -> str | None: ...
    @property
    def recovery_error(self) -> str | None: ...
    def clear_gaps(self) -> None: ...
    def request_snapshot(self) -> None: ...

@final
class Publisher:
    def __new__(
        cls,
        url: str,
        *,
        line_b: str | None = None,
        recovery: str | None = None,
        stream: int = 0,
        heartbeat: float | None = None,
        linger: float | None = None,
        history_size: tuple[int, int] | None = None,
        snapshots: bool = False,
        snapshot_size: tuple[int, int] | None = None,
    ) -> Self: ...
    def publish(
        self, payload: bytes | bytearray, *, payload_type: int = 0, key: int = 0
    ) -> int: ...
    def publish_tick(self, tick: Tick) -> int: ...
    def set_source(self, state: Literal["live", "closed", "down"]) -> None: ...
    def counters(self) -> dict[str, int]: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, *_rest: object) -> None: ...

@final
class Session(Endpoint):
    def __new__(
        cls,
        url: str,
        name: str,
        *,
        key_file: str | os.PathLike[str] | None = None,
        resume_after: int | None = None,
        cancel_on_disconnect: bool = False,
        guards: Sequence[Subscriber] = ...,
        keepalive: float | None = None,
    ) -> Self: ...
    @property
    def is_ready(self) -> bool: ...
    @property
    def is_venue_ready(self) -> bool: ...
    @property
    def in_flight(self) -> int: ...
    def wait_ready(self, handler: Callable[[Event], object], timeout: float = 10.0) -> None: ...
    def order(
        self,
        account: str,
        instrument: str,
        side: Literal["buy", "sell"],
        quantity: int,
        price: _Price | None = None,
        *,
        order_type: Literal["limit", "market", "stop", "stop_limit"] = "limit",
        stop_price: _Price | None = None,
        time_in_force: Literal["day", "gtc", "ioc", "fok"] | None = None,
        offset: Literal["net", "open", "close", "close_today", "close_yesterday"] = "net",
        hedge: Literal["speculation", "arbitrage", "hedge", "market_maker"] = "speculation",
        exchange: str = "unknown",
        time_to_live: float | None = None,
        venue_bytes: bytes | None = None,
    ) -> int: ...
    def cancel(self, order_id: int, *, venue_bytes: bytes | None = None) -> int: ...
    def replace(
        self,
        order_id: int,
        quantity: int,
        price: _Price,
        *,
        stop_price: _Price | None = None,
        time_to_live: float | None = None,
        venue_bytes: bytes | None = None,
    ) -> int: ...

def merge(*endpoints: Endpoint, timeout: float | None = None) -> Events: ...
def decode_tick(payload: bytes) -> Tick: ...
def open_stream(paths: list[str], flags: list[tuple[str, str, str]], depth: int) -> object: ...
