//! The sessions that have logged in, and their requests that are held.

use std::collections::{HashMap, VecDeque};
use std::ops::{Index, IndexMut};

use crate::market::{Instruction, Request};
use crate::order::protocol::{MAX_REQUEST_LEN, Name};

#[derive(Clone, Debug, Default)]
pub(crate) struct SessionState {
    pub(crate) name: Name,
    /// The sequence of the first login under this name. Earlier records of its number are another's.
    pub(crate) first_login: u64,
    /// How many orders had ended at that login. Those with its number are another's too.
    pub(super) first_ended: u64,
    /// Every id up to this has a request or is void.
    pub(crate) last_id: u64,
    /// The sequence of the last record that is for the client.
    pub(crate) last_report: u64,
    pub(crate) acknowledged: u64,
    /// The sequence of the last login, and the client that made it.
    pub(crate) login: u64,
    pub(crate) instance: [u8; 16],
    pub(crate) is_logged_in: bool,
    /// Whether it is logged in and its orders are to be cancelled when that ends.
    pub(crate) cancel_on_disconnect: bool,
    /// How many orders had ended when its orders were last all to be cancelled.
    pub(super) cancelled_at: u64,
}

/// A request that is journalled and has been neither sent nor answered.
#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) session: u16,
    pub(crate) id: u64,
    /// Whether a record that sent it may have been lost.
    pub(crate) in_doubt: bool,
    len: usize,
    bytes: [u8; MAX_REQUEST_LEN],
}

impl Held {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub(crate) fn instruction(&self) -> Option<Instruction> {
        Some(Request::decode(self.bytes()).ok()??.instruction)
    }
}

#[derive(Debug)]
pub(crate) struct Sessions {
    all: Vec<SessionState>,
    numbers: HashMap<Name, u16>,
    /// The highest id of any session whose number has passed to another name, or 0.
    pub(crate) forgotten_id: u64,
    /// Oldest first.
    pub(crate) held: VecDeque<Held>,
}

impl Sessions {
    pub(super) fn new(held: usize) -> Self {
        // A request is also held for a moment while it is refused for a full queue.
        Self {
            all: vec![],
            numbers: HashMap::new(),
            forgotten_id: 0,
            held: VecDeque::with_capacity(held + 1),
        }
    }

    /// By number.
    pub(crate) fn all(&self) -> &[SessionState] {
        &self.all
    }

    pub(crate) fn named(&self, name: &Name) -> Option<u16> {
        self.numbers.get(name).copied()
    }

    #[inline(always)]
    pub(crate) fn get(&self, session: u16) -> Option<&SessionState> {
        self.all.get(usize::from(session))
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, session: u16) -> Option<&mut SessionState> {
        self.all.get_mut(usize::from(session))
    }

    /// Gives a number, which is in use or is the next, to a new name.
    pub(super) fn assign(&mut self, session: u16, state: SessionState) {
        self.numbers.insert(state.name, session);
        let Some(place) = self.all.get_mut(usize::from(session)) else {
            return self.all.push(state);
        };
        self.numbers.remove(&place.name);
        self.forgotten_id = self.forgotten_id.max(place.last_id).max(1);
        *place = state;
    }

    pub(super) fn hold(&mut self, session: u16, id: u64, request: &[u8]) {
        let (len, mut bytes) = (request.len().min(MAX_REQUEST_LEN), [0; MAX_REQUEST_LEN]);
        bytes[..len].copy_from_slice(&request[..len]);
        self.note_id(session, id);
        self.held.push_back(Held { session, id, in_doubt: false, len, bytes });
    }

    /// Notes a request's id. One that has been seen before was held, and is held no longer.
    #[inline(always)]
    pub(super) fn note_id(&mut self, session: u16, id: u64) {
        match self.get_mut(session) {
            Some(state) if id > state.last_id => state.last_id = id,
            _ if id == 0 => {}
            _ => self.release(session, id),
        }
    }

    /// Takes a request out of the queue. One that is refused on arrival is at the back, so that is
    /// tried before a search from the front.
    #[cold]
    pub(super) fn release(&mut self, session: u16, id: u64) {
        let is_it = |held: &Held| (held.session, held.id) == (session, id);
        if self.held.back().is_some_and(is_it) {
            self.held.pop_back();
        } else if let Some(at) = self.held.iter().position(is_it) {
            self.held.remove(at);
        }
    }
}

impl Index<u16> for Sessions {
    type Output = SessionState;

    #[inline(always)]
    fn index(&self, session: u16) -> &SessionState {
        &self.all[usize::from(session)]
    }
}

impl IndexMut<u16> for Sessions {
    fn index_mut(&mut self, session: u16) -> &mut SessionState {
        &mut self.all[usize::from(session)]
    }
}
