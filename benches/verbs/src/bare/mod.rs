//! The least that a tuned verbs loop does: no header, no sequence, no credits and no safety.
//!
//! It sends from one prebuilt request, signals every 64th send, polls 16 completions, checks each
//! status, and posts receives in prebuilt chains of 16. A short message goes inline, and a tick from
//! a ring of registered buffers, which takes fewer instructions. Nothing is ever freed.

mod setup;

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use anyhow::{Result, bail, ensure};
use tickwire_verbs::sys::*;

use crate::{Message, Short, Talk};

const BATCH: usize = 16;
const SIGNAL_EVERY: u64 = 64;
const SEND_DEPTH: u32 = 128;
const RECEIVE_DEPTH: usize = 64;
const STRIDE: usize = 1024;

/// One queue pair. `PREFIX` is 40 on UD, for the route header, and 0 on RC.
#[derive(Debug)]
pub struct Bare<const PREFIX: usize, M = Short> {
    queue_pair: *mut ibv_qp,
    send_cq: *mut ibv_cq,
    receive_cq: *mut ibv_cq,
    send: *mut ibv_send_wr,
    outgoing: *mut u8,
    receives: *mut ibv_recv_wr,
    sent: u64,
    received: usize,
    message: PhantomData<M>,
}

impl<const PREFIX: usize, M: Message> Bare<PREFIX, M> {
    const IS_INLINE: bool = M::LEN <= Short::LEN;
    const FLAGS: u32 = if Self::IS_INLINE { ibv_send_flags::IBV_SEND_INLINE } else { 0 };

    /// Sends with a signal, having waited for the previous one's completion.
    #[cold]
    fn send_signalled(&mut self) -> i32 {
        let (mut completion, mut refused) =
            (MaybeUninit::<ibv_wc>::uninit(), MaybeUninit::uninit());
        // SAFETY: the objects are never freed, and a completion is read only once it is filled.
        unsafe {
            (*self.send).send_flags |= ibv_send_flags::IBV_SEND_SIGNALED;
            let status = ibv_post_send(self.queue_pair, self.send, refused.as_mut_ptr());
            (*self.send).send_flags = Self::FLAGS;
            if status != 0 || self.sent == SIGNAL_EVERY {
                return status;
            }
            while ibv_poll_cq(self.send_cq, 1, completion.as_mut_ptr()) == 0 {}
            (*completion.as_ptr()).status as i32
        }
    }
}

impl<const PREFIX: usize, M: Message> Talk<M> for Bare<PREFIX, M> {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        self.sent += 1;
        // SAFETY: the objects are never freed, and an inline send's buffer is free once posted.
        // Any other's is free a whole queue later.
        let status = unsafe {
            let mut buffer = self.outgoing;
            if !Self::IS_INLINE {
                buffer = buffer.add(self.sent as usize % SEND_DEPTH as usize * M::LEN);
                (*(*self.send).sg_list).addr = buffer as u64;
            }
            M::write(number, slice::from_raw_parts_mut(buffer, M::LEN));
            match self.sent % SIGNAL_EVERY {
                0 => self.send_signalled(),
                _ => ibv_post_send(self.queue_pair, self.send, MaybeUninit::uninit().as_mut_ptr()),
            }
        };
        ensure!(status == 0, "a send failed");
        Ok(())
    }

    #[inline(always)]
    fn poll(&mut self) -> Result<u64> {
        let (mut completions, mut heard) = (MaybeUninit::<[ibv_wc; BATCH]>::uninit(), 0);
        let completions = completions.as_mut_ptr().cast::<ibv_wc>();
        // SAFETY: the objects are never freed, only filled completions are read, and `wr_id` is a
        // buffer's address. Receives complete in order, so each chain is whole when posted again.
        unsafe {
            for index in 0..ibv_poll_cq(self.receive_cq, BATCH as i32, completions) {
                let completion = completions.add(index as usize);
                if (*completion).status != ibv_wc_status::IBV_WC_SUCCESS {
                    bail!("a receive failed");
                }
                let start = ((*completion).wr_id as *const u8).add(PREFIX);
                heard =
                    M::read(slice::from_raw_parts(start, (*completion).byte_len as usize - PREFIX));
                self.received += 1;
                if self.received.is_multiple_of(BATCH) {
                    let chain = self.receives.add((self.received - BATCH) % RECEIVE_DEPTH);
                    let status =
                        ibv_post_recv(self.queue_pair, chain, MaybeUninit::uninit().as_mut_ptr());
                    ensure!(status == 0, "a receive could not be posted");
                }
            }
        }
        Ok(heard)
    }
}

/// Defines each call as `verbs.h` does, through the context's table.
macro_rules! inline_verbs {
    ($($name:ident = $call:ident($queue:ty, $second:ty, $third:ty);)*) => {$(
        #[inline(always)]
        unsafe fn $name(queue: *mut $queue, second: $second, third: $third) -> i32 {
            // SAFETY: every provider has the call, and the arguments are the caller's to get right.
            unsafe { (*(*queue).context).ops.$call.unwrap_unchecked()(queue, second, third) }
        }
    )*};
}

inline_verbs! {
    ibv_post_send = post_send(ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr);
    ibv_post_recv = post_recv(ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr);
    ibv_poll_cq = poll_cq(ibv_cq, i32, *mut ibv_wc);
}
