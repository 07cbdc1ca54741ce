//! Sends each session its reports: at once while it keeps up, and otherwise from the journal.
//!
//! The journal is the only queue, so a client that is slow or away costs no memory.

use std::collections::VecDeque;
use std::task::Poll;

use zerocopy::IntoBytes;

use super::ledger::{Outlet, void_of};
use crate::SendError;
use crate::link::{Connection, Connector};
use crate::order::ClientId;
use crate::order::book::MAX_SESSIONS;
use crate::order::journal::{FIRST_OFFSET, Journal, Place, Record, kind};
use crate::order::protocol::Acceptance;
use crate::order::protocol::Refusal;
use crate::order::transport::{Channel, HEADER_LEN, Header, Listen, kind as frame};

/// How many records one poll looks at for a session that is behind.
const RECORDS_PER_POLL: usize = 64;

/// A session's connection.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Line {
    pub(super) client: Option<ClientId>,
    /// Where to go on in the journal, if it has not been sent everything.
    behind: Option<Place>,
    /// It has everything up to this sequence.
    after: u64,
    /// Requests from this id on came over this connection.
    first_id: u64,
    /// Whether it has yet to be told that it has caught up after its login.
    is_new: bool,
}

/// A connection's session.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub(super) session: u16,
    pub(super) next_id: u64,
}

pub(super) struct Delivery<L: Connector> {
    pub(super) listen: Listen<L>,
    /// By session.
    pub(super) lines: Box<[Line]>,
    /// By client.
    pub(super) seats: Box<[Option<Seat>]>,
    /// The sessions that are behind, in the order of their turns.
    behind: VecDeque<u16>,
}

impl<L: Connector> Outlet for Delivery<L> {
    #[inline]
    fn deliver(&mut self, session: u16, header: Header, payload: &[u8], place: Place) {
        if self.try_deliver(session, header, payload) == Err(SendError::Full) {
            self.fall_behind(session, place);
        }
    }

    /// Only the client that sent an order can make its report from an acceptance.
    fn try_accept(&mut self, session: u16, sequence: u64, acceptance: &Acceptance) -> bool {
        let (line, header) =
            (self.lines.get(usize::from(session)), Header::new(frame::ACCEPTED, sequence));
        line.is_some_and(|line| acceptance.id >= line.first_id)
            && self.try_deliver(session, header, acceptance.as_bytes()).is_ok()
    }
}

impl<L: Connector> Delivery<L> {
    pub(super) fn new(listen: Listen<L>, clients: usize) -> Self {
        let (lines, seats) =
            (vec![Line::default(); MAX_SESSIONS].into(), vec![None; clients].into());
        Self { listen, lines, seats, behind: VecDeque::with_capacity(MAX_SESSIONS) }
    }

    /// Sends a frame now, if the session is connected and has been sent all before it.
    #[inline(always)]
    pub(super) fn try_deliver(
        &mut self,
        session: u16,
        header: Header,
        payload: &[u8],
    ) -> Result<(), SendError> {
        match self.lines.get(usize::from(session)) {
            Some(&Line { client: Some(client), behind: None, .. }) => {
                self.listen.channel(client)?.send_bytes(header, payload)
            }
            _ => Err(SendError::Closed),
        }
    }

    #[cold]
    fn fall_behind(&mut self, session: u16, place: Place) {
        self.lines[usize::from(session)].behind = Some(place);
        if !self.behind.contains(&session) {
            self.behind.push_back(session);
        }
    }

    /// Joins a session to a connection, and starts its replay at `place`.
    pub(super) fn join(&mut self, client: ClientId, seat: Seat, after: u64, place: Place) {
        self.seats[client.index()] = Some(seat);
        self.lines[usize::from(seat.session)] = Line {
            client: Some(client),
            behind: None,
            after,
            first_id: seat.next_id,
            is_new: true,
        };
        self.fall_behind(seat.session, place);
    }

    #[inline]
    pub(super) fn is_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    /// Gives one session that is behind its turn.
    #[cold]
    pub(super) fn catch_up(&mut self, journal: &mut Journal) {
        let Some(session) = self.behind.pop_front() else { return };
        let line = &mut self.lines[usize::from(session)];
        let (Some(client), Some(place)) = (line.client, &mut line.behind) else { return };
        let Ok(channel) = self.listen.channel(client) else { return };
        if replay(journal, channel, session, line.after, place).is_none() {
            return Refusal::ReplayFailed.send(&mut self.listen, client);
        }
        let caught_up = Header::new(frame::CAUGHT_UP, 0);
        if *place == journal.end() && (!line.is_new || channel.send_bytes(caught_up, &[]).is_ok()) {
            (line.behind, line.is_new) = (None, false);
        } else {
            self.behind.push_back(session);
        }
    }

    /// Tells each session the time on the gateway's clock, for orders' times to live.
    pub(super) fn tell_time(&mut self, sessions: usize, now: impl Fn() -> u64) {
        for client in self.lines[..sessions].iter().filter_map(|line| line.client) {
            if let Ok(channel) = self.listen.channel(client)
                && channel.connection.has_room(2, 2 * HEADER_LEN)
            {
                let _ = channel.send_bytes(Header::new(frame::CLOCK, 0), &now().to_le_bytes());
            }
        }
    }
}

/// Sends some of a session's records from `place` on. Returns `None` if they cannot be read.
fn replay<C: Connection>(
    journal: &mut Journal,
    channel: &mut Channel<C>,
    session: u16,
    after: u64,
    place: &mut Place,
) -> Option<()> {
    // A client that is not reading must not keep an old segment mapped.
    if !channel.connection.has_room(1, HEADER_LEN) {
        return Some(());
    }
    let end = journal.end();
    let Poll::Ready(segment) = journal.segment(place.segment) else { return Some(()) };
    for _ in 0..RECORDS_PER_POLL {
        if *place == end {
            break;
        }
        let bytes = segment?.get(place.offset..)?;
        let record = Record::skim(bytes)?;
        let Record { head, payload } = record;
        let sequence = head.sequence.get();
        let is_theirs = head.session == session && sequence > after;
        let sent = match head.kind {
            kind::SEAL => {
                journal.release(place.segment);
                *place = Place { segment: place.segment + 1, offset: FIRST_OFFSET };
                break;
            }
            kind::REPORT if is_theirs => {
                Record::read(bytes)?;
                channel.send_bytes(Header::new(frame::REPORT, sequence), payload)
            }
            kind::LOGIN | kind::VOID if is_theirs => {
                Record::read(bytes)?;
                channel.send_bytes(Header::new(frame::VOID, sequence), void_of(head).as_bytes())
            }
            _ => Ok(()),
        };
        if sent.is_err() {
            break;
        }
        place.offset += record.span();
    }
    Some(())
}
