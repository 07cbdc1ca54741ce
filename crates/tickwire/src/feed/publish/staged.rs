//! The long way to publish: through the outbox, for batches, split messages, line B and history.

use super::{Outbox, Publisher};
use crate::SendError;
use crate::clock::Time;
use crate::feed::wire::{Batch, MESSAGE_HEAD, packed_len};
use crate::feed::{MAX_MESSAGE_LEN, Message, Tag};
use crate::link::Sender;

/// The most messages that one poll takes from the inbox.
const INBOX_TURN: usize = 64;

impl<L: Sender> Publisher<L> {
    /// Publishes a message of one packet on every line, and keeps it. The outbox is empty.
    #[inline(always)]
    pub(super) fn publish_staged(
        &mut self,
        tag: Tag,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), SendError> {
        let (sequence, sent) = (self.next, self.time_of(tag));
        let packet = &mut self.outbox.stage[..MESSAGE_HEAD + len];
        fill(self.stamp.message(packet, sequence, tag, sent));
        self.send_staged(MESSAGE_HEAD + len)?;
        self.next = sequence + 1;
        if let Some(store) = &mut self.store {
            store.keep(&Message::new(
                sequence,
                tag,
                sent,
                &self.outbox.stage[MESSAGE_HEAD..][..len],
            ));
        }
        Ok(())
    }

    /// Lends the place for a payload of `len` bytes, which `commit` then publishes.
    #[inline(never)]
    pub(super) fn stage(&mut self, len: usize) -> Result<&mut [u8], SendError> {
        if self.has_ended {
            return Err(SendError::Closed);
        } else if len > MAX_MESSAGE_LEN {
            return Err(SendError::TooLarge { len, max: MAX_MESSAGE_LEN });
        } else if !self.has_begun {
            self.begin();
        }
        self.clear_stage()?;
        Ok(place(&mut self.outbox, &mut self.long_payload, len))
    }

    /// A subscriber that missed the opening heartbeats needs a second packet to trust the first
    /// message, so one more goes ahead of it.
    #[cold]
    fn begin(&mut self) {
        self.has_begun = true;
        self.beacon.hurry();
        self.beat(self.clock.now());
    }

    #[inline]
    fn clear_stage(&mut self) -> Result<(), SendError> {
        if self.outbox.flush(&mut self.link) { Ok(()) } else { Err(self.count(SendError::Full)) }
    }

    /// Takes the tag in parts, so that the short path need not build one in memory for it.
    #[inline(never)]
    pub(super) fn commit(
        &mut self,
        payload_type: u16,
        key: u64,
        due: Option<Time>,
        len: usize,
    ) -> Result<(), SendError> {
        let tag = Tag { payload_type, key, due };
        let (sequence, sent, max_packet) = (self.next, self.time_of(tag), self.outbox.max_packet);
        let packed = packed_len(len, max_packet);
        let packets = &mut self.outbox.stage[..packed];
        if packed <= max_packet {
            self.stamp.message(packets, sequence, tag, sent);
        } else {
            let message = Message::new(sequence, tag, sent, &self.long_payload[..len]);
            self.stamp.pack(&message, max_packet, packets);
        }
        self.send_staged(packed)?;
        self.next += 1;
        if let Some(store) = &mut self.store {
            let payload = place(&mut self.outbox, &mut self.long_payload, len);
            store.keep(&Message::new(sequence, tag, sent, payload));
        }
        Ok(())
    }

    #[inline(always)]
    fn send_staged(&mut self, len: usize) -> Result<(), SendError> {
        if !self.outbox.send(&mut self.link, len) {
            return Err(self.count(SendError::Full));
        } else if !self.outbox.is_empty() {
            self.choose_path();
        }
        Ok(())
    }

    /// Packs as many of `messages` as fit into one packet, at most 256, and sends it at once.
    /// Returns how many were taken from the front: offer the rest again. All carry the first's time.
    ///
    /// The messages are only lent, by an iterator that can be cloned, so what is not taken is still
    /// yours. Remove the others afterwards.
    ///
    /// ```
    /// # use tickwire::feed::{Publisher, Tag};
    /// # fn send(publisher: &mut Publisher, queue: &mut Vec<(Tag, Vec<u8>)>) {
    /// let taken = publisher.try_publish_batch(queue.iter().map(|(tag, payload)| (*tag, payload)));
    /// queue.drain(..taken.unwrap_or(0));
    /// # }
    /// ```
    ///
    /// An iterator that drains your queue does not compile.
    ///
    /// ```compile_fail,E0277
    /// # use tickwire::feed::{Publisher, Tag};
    /// # fn send(publisher: &mut Publisher, queue: &mut Vec<(Tag, &[u8])>) {
    /// let taken = publisher.try_publish_batch(queue.drain(..));
    /// # }
    /// ```
    ///
    /// # Errors
    /// Any [`SendError`]. Nothing was sent, and no sequence was used.
    #[inline]
    pub fn try_publish_batch<'a, P: AsRef<[u8]> + ?Sized + 'a>(
        &mut self,
        messages: impl IntoIterator<Item = (Tag, &'a P), IntoIter: Clone>,
    ) -> Result<usize, SendError> {
        let mut messages = messages.into_iter();
        let Some((tag, payload)) = messages.next() else { return Ok(0) };
        self.stage(0)?;
        let sent = self.time_of(tag);
        let mut batch = Batch::new(&mut self.outbox.stage[..self.outbox.max_packet]);
        if !batch.push(tag, payload.as_ref()) {
            return self.try_publish(tag, payload.as_ref()).map(|_| 1);
        }
        messages.all(|(tag, payload)| batch.push(tag, payload.as_ref()));
        let (len, count) = batch.finish(&self.stamp, self.next, sent);
        self.send_staged(len)?;
        if let Some(store) = &mut self.store
            && let Some(records) = self.stamp.match_batch(&self.outbox.stage[..len], self.next)
        {
            records.messages().for_each(|message| store.keep(&message));
        }
        self.next += count as u64;
        Ok(count)
    }

    /// Publishes what other threads have queued. What finds no room stays queued.
    pub(super) fn drain_inbox(&mut self) {
        for _ in 0..INBOX_TURN {
            let Some(inbox) = &self.inbox else { return };
            let Some((tag, len)) = inbox.peek() else { return };
            if !self.outbox.flush(&mut self.link) {
                return;
            }
            inbox.copy(place(&mut self.outbox, &mut self.long_payload, len));
            match (self.commit(tag.payload_type, tag.key, tag.due, len), &mut self.inbox) {
                (Ok(()), Some(inbox)) => inbox.pop(),
                _ => return,
            }
        }
    }

    /// Sends a heartbeat if one is due. It waits for what is staged, which it would overtake.
    pub(super) fn beat(&mut self, now: Time) {
        if let Some(inbox) = &mut self.inbox {
            self.beacon.set_inbox(now, inbox.refused(), inbox.backlog(now));
        }
        while self.beacon.is_due(now, self.next) && self.outbox.flush(&mut self.link) {
            let len = self.beacon.write(&self.stamp, now, self.next, &mut self.outbox.stage);
            if !self.outbox.send(&mut self.link, len) {
                break;
            }
            self.beacon.sent(now, self.next);
            self.counters.heartbeats.add(1);
        }
        self.choose_path();
    }
}

/// A payload that fits one packet is written where it will be sent from.
#[inline]
fn place<'a>(outbox: &'a mut Outbox, long_payload: &'a mut [u8], len: usize) -> &'a mut [u8] {
    if MESSAGE_HEAD + len <= outbox.max_packet {
        &mut outbox.stage[MESSAGE_HEAD..][..len]
    } else {
        &mut long_payload[..len]
    }
}
