"""Market data and orders for futures trading, over RDMA, shared memory and sockets."""

from . import events
from ._native import VERSION, Endpoint, Events, Publisher, Session, Subscriber, merge
from .errors import Error, GapError, OptionError, SendError, TickwireWarning
from .events import Level, Tick
from .reader import Reader, read

__version__ = VERSION

__all__ = [
    "Endpoint",
    "Error",
    "Events",
    "GapError",
    "Level",
    "OptionError",
    "Publisher",
    "Reader",
    "SendError",
    "Session",
    "Subscriber",
    "Tick",
    "TickwireWarning",
    "events",
    "merge",
    "read",
]
