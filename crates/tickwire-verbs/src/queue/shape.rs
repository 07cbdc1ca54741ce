//! The kind and size of a queue pair, and where its buffers lie in its registered memory.

const CACHE_LINE: usize = 64;
/// The card writes a global route header before every datagram.
pub(super) const GRH_LEN: usize = 40;

/// The most payload that fits in four of mlx5's 64-byte blocks, which one doorbell can carry.
pub(super) const fn inline_limit(is_ud: bool) -> usize {
    if is_ud { 188 } else { 236 }
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(super) is_ud: bool,
    /// A power of two, and at least 2. It is lowered to what the device can hold.
    pub(super) send_depth: u32,
    /// A device that holds fewer sends than this is refused.
    pub(super) least_send_depth: u32,
    pub(super) receive_depth: u32,
    /// The largest payload in bytes.
    pub(super) max_len: usize,
    /// The largest payload that is sent inline. It is lowered to what the device grants.
    pub(super) inline: usize,
}

impl Shape {
    pub(crate) fn rc(depth: u32, max_len: usize) -> Self {
        let send_depth = (2 * depth.clamp(8, 1 << 30)).next_power_of_two();
        let (is_ud, inline) = (false, inline_limit(false));
        Self { is_ud, send_depth, least_send_depth: 16, receive_depth: depth, max_len, inline }
    }

    pub(crate) fn ud(sends: u32, receive_depth: u32, max_len: usize) -> Self {
        let send_depth = sends.clamp(2, 1 << 31).next_power_of_two();
        let (is_ud, inline) = (true, inline_limit(true));
        Self { is_ud, send_depth, least_send_depth: sends.max(2), receive_depth, max_len, inline }
    }

    /// Bytes that the card writes before each received payload.
    pub(super) fn prefix(&self) -> usize {
        if self.is_ud { GRH_LEN } else { 0 }
    }

    /// The distance between buffers. The prefix has a cache line of its own, so that each payload
    /// starts on one. An odd number of lines spreads the buffers over all the cache's sets.
    pub(super) fn stride(&self) -> usize {
        let lines = self.prefix().div_ceil(CACHE_LINE) + self.max_len.div_ceil(CACHE_LINE);
        (lines | 1) * CACHE_LINE
    }

    /// Where the payload of the first receive lies. Before it come one buffer for each send slot,
    /// and one more that inline sends share.
    pub(super) fn first_receive(&self) -> usize {
        (self.send_depth as usize + 1) * self.stride() + self.prefix().next_multiple_of(CACHE_LINE)
    }

    pub(super) fn bytes(&self) -> usize {
        (self.send_depth as usize + 1 + self.receive_depth as usize) * self.stride()
    }
}
