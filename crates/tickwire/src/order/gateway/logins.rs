//! Logins and logouts: which client holds a session, and which ids it may use.

use zerocopy::IntoBytes;

use super::delivery::{Line, Seat};
use super::server::Desk;
use crate::link::Connector;
use crate::order::book::{MAX_SESSIONS, SessionState};
use crate::order::journal::{Head, flag, kind};
use crate::order::protocol::WINDOW;
use crate::order::protocol::{Claim, Grant, Refusal};
use crate::order::{ClientId, Venue};

/// How far beyond the journal's last id a client may have gone: a window of requests on their way,
/// and one of refusals that a full disk kept out of the journal.
const SKIP: u64 = 2 * WINDOW as u64;
/// The same when the journal may have lost records.
const LOSSY_SKIP: u64 = 1 << 32;
/// A header has room for 56 bits.
const MAX_FIRST_ID: u64 = 1 << 55;

impl<V: Venue, L: Connector> Desk<V, L> {
    /// Deals with a claim frame. Returns the session that logged in.
    pub(super) fn log_in(&mut self, client: ClientId, payload: &[u8]) -> Option<u16> {
        let judged = self.authenticator.admit(client, payload).ok_or(Refusal::Credentials);
        let judged = judged.and_then(|admitted| Ok((self.judge(&admitted.claim)?, admitted)));
        let ((session, last_id, after), admitted) =
            judged.map_err(|refusal| refusal.send(&mut self.delivery.listen, client)).ok()?;
        if let Some(first) = self.delivery.lines[usize::from(session)].client {
            Refusal::Fenced.send(&mut self.delivery.listen, first);
            self.log_out(session)?;
        }

        let claim = &admitted.claim;
        let (last_void, in_doubt) = self.skip_ids(session, claim);
        let mut flags = if in_doubt { flag::DOUBT } else { 0 };
        if self.cancel_on_disconnect || claim.cancel_on_disconnect != 0 {
            flags |= flag::CANCEL_ON_DISCONNECT;
        }
        let journal = &self.ledger.journal;
        let last_report =
            self.ledger.book.sessions.get(usize::from(session)).map_or(0, |it| it.last_report);
        let place =
            if last_report > after { journal.place_before(after + 1) } else { journal.end() };
        let head = Head::new(kind::LOGIN, flags, session, last_void, (last_id + 1).into());
        let mut who = [0; 48];
        who[..32].copy_from_slice(claim.name.as_bytes());
        who[32..].copy_from_slice(&claim.instance);
        let login = self.ledger.record(head, &who)?;
        if self.names.len() == usize::from(session) {
            self.names.push(claim.name.as_str().into());
        }

        let grant = Grant {
            journal: self.ledger.journal.id().into(),
            login: login.into(),
            after: after.into(),
            first_id: (last_void + 1).into(),
            clock: self.ledger.clock.now().as_nanos().into(),
        };
        self.authenticator.grant(&mut self.delivery.listen, client, &admitted, &grant);
        self.delivery.join(client, Seat { session, next_id: last_void + 1 }, after, place);
        Some(session)
    }

    /// The session that a claim is for, its last id, and the sequence that its replay starts after.
    fn judge(&self, claim: &Claim) -> Result<(u16, u64, u64), Refusal> {
        let (book, journal) = (&self.ledger.book, &self.ledger.journal);
        let session = book.session_named(&claim.name).unwrap_or(book.sessions.len() as u16);
        let unknown = SessionState::default();
        let state = book.sessions.get(usize::from(session)).unwrap_or(&unknown);
        let is_ours = claim.journal == journal.id();
        let after = match claim.after.get() {
            after if after != Claim::ACKNOWLEDGED && (is_ours || claim.journal == 0) => after,
            _ => state.acknowledged,
        };
        // An older copy of the journal soon grows past the client's place, but not this session's
        // part of it. After records were lost that is expected, and the ids are in doubt anyway.
        let has_seen_more = after > state.last_report || claim.login.get() > state.login;
        let is_older_copy = is_ours && has_seen_more && book.lossy_start <= state.login;
        if usize::from(session) >= MAX_SESSIONS {
            Err(Refusal::TooManySessions)
        } else if claim.next_id.get() > MAX_FIRST_ID {
            Err(Refusal::Credentials)
        } else if after > journal.sequence() || is_older_copy {
            Err(Refusal::JournalBehind)
        } else if is_ours && state.login > claim.login.get() && state.instance != claim.instance {
            // It was fenced while it was away, and must not take the session back.
            Err(Refusal::Fenced)
        } else {
            Ok((session, state.last_id, after))
        }
    }

    /// The highest id that any client of the session can have used, and whether those that the
    /// journal lacks may have reached the venue.
    fn skip_ids(&self, session: u16, claim: &Claim) -> (u64, bool) {
        let book = &self.ledger.book;
        let (last_id, login) =
            book.sessions.get(usize::from(session)).map_or((0, 0), |it| (it.last_id, it.login));
        let in_doubt = book.lossy_start > login;
        let highest = match login {
            _ if in_doubt => book.lossy_start.max(last_id + LOSSY_SKIP),
            0 => 0,
            _ => last_id + SKIP,
        };
        (highest.max(claim.next_id.get().saturating_sub(1)), in_doubt)
    }

    pub(super) fn log_out(&mut self, session: u16) -> Option<()> {
        self.delivery.lines[usize::from(session)] = Line::default();
        let cancels = self.ledger.book.sessions[usize::from(session)].cancel_on_disconnect;
        self.ledger.record(Head::new(kind::LOGOUT, 0, session, 0, 0), &[])?;
        let reason = "its session's connection ended while it waited for the venue";
        self.ledger.drop_kept(&mut self.delivery, |kept| cancels && kept.session == session, reason)
    }

    pub(super) fn acknowledge(&mut self, session: u16, sequence: u64) {
        let state = &self.ledger.book.sessions[usize::from(session)];
        let is_news = sequence > state.acknowledged && sequence <= state.last_report;
        if is_news && !self.ledger.journal.is_low() {
            self.ledger.record(Head::new(kind::ACK, 0, session, sequence, 0), &[]);
        }
    }
}
