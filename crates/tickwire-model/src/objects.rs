//! What the kernel and the card hold for each file that is open and each object made through it.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::net::Ipv6Addr;
use std::sync::Arc;
use std::time::Instant;

use crate::memory::Memory;
use crate::record::{Failure, Path, QueuePair};
use crate::setup::{Interface, PortId};

/// The size of a send queue's block, and of a completion entry.
pub(crate) const BLOCK: u64 = 64;

/// An open `uverbs` file.
#[derive(Debug)]
pub(crate) struct Context {
    /// The device's first port.
    pub(crate) device: PortId,
    pub(crate) memory: Arc<Memory>,
    /// The pipe of asynchronous events. It is `None` once the device has been removed.
    pub(crate) events: Option<File>,
    /// The process's own descriptor for that pipe.
    pub(crate) async_fd: u32,
    /// For each BlueFlame register, the queue pair that last rang it and the offset that it used.
    pub(crate) last_doorbells: BTreeMap<u64, (u32, u64)>,
}

/// Something made through a context. Its handle is its key in the world's table.
#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) context: u32,
    /// The handles of the objects that cannot be destroyed before this one.
    pub(crate) uses: Vec<u32>,
    pub(crate) pinned: u64,
    /// How many asynchronous events have named it.
    pub(crate) events: u32,
    /// The library's pointer to it, which those events carry.
    pub(crate) user_handle: u64,
}

/// Registered memory.
#[derive(Debug)]
pub(crate) struct Region {
    pub(crate) domain: u32,
    pub(crate) start: u64,
    pub(crate) len: u64,
    pub(crate) is_writable: bool,
}

#[derive(Debug)]
pub(crate) struct CompletionQueue {
    pub(crate) memory: Arc<Memory>,
    pub(crate) buffer: u64,
    pub(crate) doorbell_record: u64,
    pub(crate) entries: u32,
    pub(crate) produced: u32,
    pub(crate) is_overrun: bool,
}

/// A queue pair with its rings.
#[derive(Debug)]
pub(crate) struct Queues {
    pub(crate) info: QueuePair,
    pub(crate) memory: Arc<Memory>,
    pub(crate) domain: u32,
    /// The receive ring starts here, and the send ring follows it.
    pub(crate) buffer: u64,
    pub(crate) doorbell_record: u64,
    pub(crate) receive_stride: u64,
    pub(crate) user_index: u32,
    pub(crate) scatters_to_completion: bool,
    pub(crate) progress: Progress,
}

/// How far a queue pair has got. A reset clears it.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// The block after the last that a doorbell has announced.
    pub(crate) posted: u16,
    /// The block after the last that a completion has given back.
    pub(crate) completed: u16,
    /// How many receive entries have been used.
    pub(crate) received: u16,
    pub(crate) waiting: VecDeque<Send>,
    /// When the first waiting send is tried again, and how often it has been tried.
    pub(crate) retry: Option<(Instant, u8)>,
    pub(crate) next_send_fails: Option<Failure>,
    pub(crate) next_receive_fails: Option<Failure>,
}

/// A send queue entry that has been checked.
#[derive(Debug)]
pub(crate) struct Send {
    /// Its first block.
    pub(crate) index: u16,
    pub(crate) blocks: u16,
    pub(crate) opcode: u8,
    pub(crate) is_signalled: bool,
    pub(crate) immediate: Option<[u8; 4]>,
    pub(crate) address: Option<AddressVector>,
    pub(crate) pieces: Vec<Piece>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AddressVector {
    pub(crate) path: Path,
    pub(crate) qkey: u32,
    pub(crate) queue_pair: u32,
}

/// Part of a send's payload.
#[derive(Debug)]
pub(crate) enum Piece {
    Inline(Vec<u8>),
    Pointer(Segment),
}

/// A data segment, which points into registered memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub(crate) len: u32,
    pub(crate) key: u32,
    pub(crate) address: u64,
}

/// An open `rdma_cm` file.
#[derive(Debug)]
pub(crate) struct Channel {
    pub(crate) host: usize,
    pub(crate) memory: Arc<Memory>,
    /// It holds one byte for each event, so that the file polls as readable.
    pub(crate) pipe: File,
    pub(crate) events: VecDeque<CmEvent>,
}

#[derive(Debug)]
pub(crate) struct CmEvent {
    pub(crate) id: u32,
    pub(crate) join: Option<u32>,
    pub(crate) response: Vec<u8>,
}

/// An `rdma_cm_id`.
#[derive(Debug)]
pub(crate) struct CmId {
    pub(crate) channel: u32,
    pub(crate) user_handle: u64,
    pub(crate) bound: Option<(PortId, Interface)>,
    pub(crate) events_read: u32,
}

/// A request to join a multicast group.
#[derive(Debug)]
pub(crate) struct Join {
    pub(crate) id: u32,
    pub(crate) user_handle: u64,
    pub(crate) port: PortId,
    pub(crate) group: Ipv6Addr,
    /// Whether the join was granted, and has not been ended since.
    pub(crate) is_member: bool,
    pub(crate) is_send_only: bool,
    pub(crate) events_read: u32,
}

/// The multicast LID that the subnet manager gives a group.
pub(crate) fn mlid_of(group: Ipv6Addr) -> u16 {
    0xc001 + (group.to_bits() as u16 & 0xfff)
}
