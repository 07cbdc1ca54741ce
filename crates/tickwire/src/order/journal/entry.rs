//! A record as the public sees it, in a journal or in the drop copy.

use std::ops::RangeInclusive;

use zerocopy::FromBytes;

use super::record::{Record, flag, kind};
use crate::clock::Timestamp;
use crate::market::{Execution, Request, TradingDay};
use crate::order::{Outcome, Position};

/// One thing that a gateway did or learned.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalEntry<'a> {
    /// Its place in the journal. Sequences rise, and are never used twice.
    pub sequence: u64,
    /// When it was journalled.
    pub time: Timestamp,
    /// The session that it is about, or an empty string.
    pub session: &'a str,
    /// What it was.
    pub item: JournalItem<'a>,
}

/// What an [`JournalEntry`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JournalItem<'a> {
    /// An order, cancel or replace. One that was held appears again when it is sent.
    #[non_exhaustive]
    Request {
        /// Its id, or 0 for the gateway's own cancel or an order that was placed some other way.
        id: u64,
        /// The adapter's reference for the order, if it was sent.
        reference: u128,
        /// Whether it was handed to the venue. Otherwise it was held or refused.
        sent: bool,
        /// What was asked, unless that could not be read.
        request: Option<Request<'a>>,
    },
    /// A report.
    #[non_exhaustive]
    Report {
        /// The adapter's reference for the order, if it was sent.
        reference: u128,
        /// What it says.
        execution: Execution<'a>,
    },
    /// The session logged in.
    #[non_exhaustive]
    LoggedIn {
        /// The id of its next request.
        first_id: u64,
    },
    /// The session's connection ended.
    LoggedOut,
    /// The journal has no request with any of these ids, and never will.
    #[non_exhaustive]
    Unused {
        /// The ids.
        ids: RangeInclusive<u64>,
        /// What became of any request that was sent with one.
        outcome: Outcome,
    },
    /// The venue gave a position that differed from the gateway's.
    Position(Position),
    /// A trading day began.
    NewDay(TradingDay),
    /// The kill switch changed.
    #[non_exhaustive]
    KillSwitch {
        /// Whether it now stops orders.
        tripped: bool,
    },
    /// A gateway started.
    #[non_exhaustive]
    Started {
        /// Whether records of the last run may be missing.
        records_lost: bool,
    },
    /// A gateway stopped cleanly.
    Stopped,
}

impl<'a> JournalEntry<'a> {
    /// `None` for a record that is only the gateway's housekeeping, or is of an unknown kind.
    pub(crate) fn of(record: Record<'a>, session: &'a str) -> Option<Self> {
        let Record { head, payload } = record;
        let (id, reference) = (head.id.get(), head.reference.get());
        let item = match head.kind {
            kind::REQUEST => {
                let sent = head.has(flag::SENT) && !head.has(flag::FOREIGN);
                JournalItem::Request {
                    id,
                    reference,
                    sent,
                    request: Request::decode(payload).ok().flatten(),
                }
            }
            kind::REPORT => {
                JournalItem::Report { reference, execution: Execution::decode(payload).ok()?? }
            }
            kind::LOGIN => JournalItem::LoggedIn { first_id: id.saturating_add(1) },
            kind::LOGOUT => JournalItem::LoggedOut,
            kind::VOID => {
                let outcome = Outcome::of_void(head.has(flag::DOUBT));
                JournalItem::Unused { ids: reference as u64..=id, outcome }
            }
            kind::POSITION => JournalItem::Position(Position::read_from_prefix(payload).ok()?.0),
            kind::ROLL => JournalItem::NewDay(TradingDay::from_yyyymmdd(id as u32)?),
            kind::KILL_SWITCH => JournalItem::KillSwitch { tripped: head.has(flag::TRIPPED) },
            kind::START => JournalItem::Started { records_lost: head.has(flag::DOUBT) },
            kind::STOP => JournalItem::Stopped,
            _ => return None,
        };
        let time = Timestamp::from_nanos(head.time_ns.get());
        Some(Self { sequence: head.sequence.get(), time, session, item })
    }
}
