//! Whose connection a server reads next: the recently active each time round, and one of the rest.

/// Holds the numbers of slots that have a connection.
#[derive(Debug)]
pub(super) struct Rota {
    /// The first `active` of these are the active ones.
    slots: Vec<u16>,
    active: usize,
    /// Turns in a round: one for each active slot, and one shared by the idle ones.
    turns: usize,
    turn: usize,
    /// The slot that has every turn, when it is active and there is no other. Else `usize::MAX`.
    pub(super) sole: usize,
    /// The position in `slots` that last had the shared turn.
    idle_at: usize,
    /// Shared turns since [`lapped`](Self::lapped) last asked.
    idle_turns: usize,
}

impl Rota {
    pub(super) fn new(capacity: usize) -> Self {
        let slots = Vec::with_capacity(capacity);
        Self { slots, active: 0, turns: 0, turn: 0, sole: usize::MAX, idle_at: 0, idle_turns: 0 }
    }

    #[inline]
    pub(super) fn turns(&self) -> usize {
        self.turns
    }

    pub(super) fn all(&self) -> &[u16] {
        &self.slots
    }

    /// The slot whose turn it is, and whether it is idle. There must be at least one slot.
    #[inline(always)]
    pub(super) fn next(&mut self) -> (usize, bool) {
        self.turn = if self.turn + 1 < self.turns { self.turn + 1 } else { 0 };
        if self.turn < self.active {
            return (self.slots[self.turn].into(), false);
        }
        self.idle_turns += 1;
        let next = self.idle_at + 1;
        self.idle_at =
            if (self.active..self.slots.len()).contains(&next) { next } else { self.active };
        (self.slots[self.idle_at].into(), true)
    }

    /// Makes active the idle slot that [`next`](Self::next) has just given.
    #[cold]
    pub(super) fn wake(&mut self) {
        self.slots.swap(self.idle_at, self.active);
        self.set_active(self.active + 1);
    }

    pub(super) fn add(&mut self, slot: usize) {
        self.slots.insert(self.active, slot as u16);
        self.set_active(self.active + 1);
    }

    pub(super) fn remove(&mut self, slot: usize) {
        if let Some(at) = self.slots.iter().position(|&held| usize::from(held) == slot) {
            self.slots.remove(at);
            self.set_active(self.active - usize::from(at < self.active));
        }
    }

    /// Whether there have been enough shared turns for every idle slot since the last call.
    pub(super) fn lapped(&mut self) -> bool {
        std::mem::take(&mut self.idle_turns) >= self.slots.len() - self.active
    }

    pub(super) fn wake_all(&mut self) {
        self.set_active(self.slots.len());
    }

    /// Makes idle each active slot for which `is_busy` is false.
    pub(super) fn rest(&mut self, mut is_busy: impl FnMut(usize) -> bool) {
        for at in (0..self.active).rev() {
            if !is_busy(self.slots[at].into()) {
                self.slots.swap(at, self.active - 1);
                self.set_active(self.active - 1);
            }
        }
    }

    fn set_active(&mut self, active: usize) {
        self.active = active;
        self.turns = active + usize::from(active < self.slots.len());
        self.sole = if (active, self.turns) == (1, 1) { self.slots[0].into() } else { usize::MAX };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_round_costs_the_active_and_one_more_and_reaches_every_idle_slot_in_turn() {
        let mut rota = Rota::new(101);
        (0..101).for_each(|slot| rota.add(slot));
        rota.rest(|slot| slot == 7);
        assert_eq!(rota.turns(), 2);
        let (idle, active): (Vec<_>, Vec<_>) = (0..200).map(|_| rota.next()).partition(|it| it.1);
        assert_eq!(active, [(7, false); 100]);
        assert_eq!(idle.iter().collect::<BTreeSet<_>>().len(), 100);
        assert!(rota.lapped() && !rota.lapped());

        let woken = std::iter::repeat_with(|| rota.next()).find(|it| it.1).unwrap().0;
        rota.wake();
        rota.remove(7);
        assert_eq!(rota.turns(), 2);
        assert!([rota.next(), rota.next()].contains(&(woken, false)));
    }
}
