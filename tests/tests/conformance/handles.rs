//! What may cross threads. This file is checked when it compiles.

use tickwire::clock::{Clock, ManualClock};
use tickwire::feed::{self, Health, Inbox, Publisher, Subscriber};
use tickwire::link::{AnyConnection, AnyConnector, AnyReceiver, AnySender};
use tickwire::order::{self, Client, DropCopy, Gateway, PaperVenue, Server, Session};
use tickwire::stats::Monitor;
use tickwire::{Error, SendError, latency, market};

macro_rules! each_is {
    ($($bound:path),+: $types:ty) => {
        const _: () = {
            const fn check<T: $($bound +)+ 'static>() {}
            check::<$types>();
        };
    };
}

// A handle moves to the thread that polls it, and a builder to the thread that opens it.
each_is!(Send: (Publisher, Subscriber, feed::PublisherBuilder, feed::SubscriberBuilder));
each_is!(Send: (Client, Server, order::ClientBuilder, order::ServerBuilder));
each_is!(Send: (Session, Gateway<PaperVenue>, order::SessionBuilder));
each_is!(Send: (order::GatewayBuilder<PaperVenue>, order::Answer<'static>, order::Ticket));
each_is!(Send: (DropCopy, order::DropCopyBuilder, order::JournalReader));
each_is!(Send: (AnySender, AnyReceiver, AnyConnector, AnyConnection, Clock, latency::Recorder));
each_is!(Send: (tickwire_replay::Reader, tickwire_replay::Capture, tickwire_replay::Pacer));

// These are shared between threads.
each_is!(Clone, Send, Sync: (Inbox, Health, order::RiskControl, ManualClock, latency::Reader));
each_is!(Clone, Send, Sync: (Monitor<feed::PublisherCounters>, Monitor<feed::SubscriberCounters>));
each_is!(Clone, Send, Sync: (Monitor<order::ClientCounters>, Monitor<order::ServerCounters>));
each_is!(Clone, Send, Sync: (Monitor<order::SessionCounters>, Monitor<order::GatewayCounters>));

// Each error fits in a `Box<dyn Error + Send + Sync>`.
each_is!(std::error::Error, Send, Sync: Error);
each_is!(std::error::Error, Send, Sync: SendError);
each_is!(std::error::Error, Send, Sync: market::MarketError);
each_is!(std::error::Error, Send, Sync: tickwire_replay::Error);
