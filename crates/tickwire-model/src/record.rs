//! What a test can read back from the model, and the failures that it can ask for.

use std::net::Ipv6Addr;

use crate::setup::PortId;

/// A queue pair's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Reliable connection.
    Rc,
    /// Unreliable datagram.
    Ud,
}

/// A queue pair's state, numbered as in `ibv_qp_state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueuePairState {
    /// New, or reset.
    #[default]
    Reset = 0,
    /// It has a port.
    Init = 1,
    /// It can receive.
    ReadyToReceive = 2,
    /// It can send too.
    ReadyToSend = 3,
    /// It flushes all that is posted.
    Error = 6,
}

/// Where packets go, from an RC queue pair's attributes or a UD entry's address vector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of `ibv_ah_attr`")]
pub struct Path {
    pub dgid: [u8; 16],
    pub flow_label: u32,
    pub dlid: u16,
    pub sgid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub sl: u8,
    pub is_global: bool,
}

/// All that `ibv_modify_qp` has set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of `ibv_qp_attr`")]
pub struct Attributes {
    pub state: QueuePairState,
    pub path: Path,
    pub qkey: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub dest_qp_num: u32,
    pub access_flags: u32,
    pub pkey_index: u16,
    pub path_mtu: u8,
    pub min_rnr_timer: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
}

/// A queue pair that exists.
#[derive(Clone, Debug)]
pub struct QueuePair {
    /// Its number. Numbers rise across the whole fabric, and none is used twice.
    pub number: u32,
    /// The process that made it.
    pub process: u32,
    /// Its port.
    pub port: PortId,
    /// Its type.
    pub transport: Transport,
    /// Its attributes.
    pub attributes: Attributes,
    /// The size of its send queue, in blocks of 64 bytes.
    pub send_blocks: u32,
    /// The size of its receive queue, in entries.
    pub receive_entries: u32,
    /// The number of its send completion queue.
    pub send_cq: u32,
    /// The number of its receive completion queue.
    pub receive_cq: u32,
    /// The number of the page that holds its doorbell.
    pub doorbell_page: u32,
    /// The multicast groups that it is attached to.
    pub groups: Vec<Ipv6Addr>,
}

/// A send queue entry, as it was when its doorbell rang.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The number of its queue pair.
    pub queue_pair: u32,
    /// All its segments, unwrapped from the ring.
    pub bytes: Vec<u8>,
}

/// A datagram on its way to one receiver.
#[derive(Clone, Copy, Debug)]
pub struct Datagram<'a> {
    /// The sender's queue pair.
    pub from: u32,
    /// The receiver's queue pair.
    pub to: u32,
    /// The address that the sender gave.
    pub path: Path,
    /// The payload.
    pub payload: &'a [u8],
}

/// The kernel commands that the model answers, numbered as in `ib_uverbs_write_cmds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its verb")]
pub enum Verb {
    GetContext = 0,
    QueryDevice = 1,
    QueryPort = 2,
    AllocPd = 3,
    DeallocPd = 4,
    CreateAh = 5,
    DestroyAh = 8,
    RegMr = 9,
    DeregMr = 13,
    CreateCq = 18,
    DestroyCq = 20,
    CreateQp = 24,
    QueryQp = 25,
    ModifyQp = 26,
    DestroyQp = 27,
    AttachMcast = 30,
    DetachMcast = 31,
}

/// One command that reached the kernel. On InfiniBand an address handle makes none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The command.
    pub verb: Verb,
    /// Its result, which is 0 for success.
    pub errno: i32,
}

/// Totals over the whole fabric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Send queue entries posted.
    pub sends: u64,
    /// Messages written to a receiver.
    pub receives: u64,
    /// RC sends that found no receive posted.
    pub receiver_not_ready: u64,
    /// Datagrams that found no receive posted.
    pub out_of_buffer: u64,
    /// Packets dropped for their P_Key.
    pub bad_pkey: u64,
}

/// The ways that a completion can fail, numbered by the card's syndromes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its `ibv_wc_status`")]
pub enum Status {
    LocalLength = 0x01,
    LocalQpOperation = 0x02,
    LocalProtection = 0x04,
    Flushed = 0x05,
    MemoryWindowBind = 0x06,
    BadResponse = 0x10,
    LocalAccess = 0x11,
    RemoteInvalidRequest = 0x12,
    RemoteAccess = 0x13,
    RemoteOperation = 0x14,
    RetryExceeded = 0x15,
    RnrRetryExceeded = 0x16,
    RemoteAborted = 0x22,
}

/// A failed completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What went wrong.
    pub status: Status,
    /// The card's own code.
    pub vendor_err: u8,
}

impl From<Status> for Failure {
    /// The failure with the `vendor_err` that the model gives when it arises by itself.
    fn from(status: Status) -> Self {
        let vendor_err = match status {
            Status::LocalLength => 0xd7,
            Status::LocalProtection => 0x52,
            Status::Flushed => 0xf9,
            Status::RemoteInvalidRequest => 0x8a,
            Status::RemoteOperation => 0x89,
            Status::RetryExceeded => 0x81,
            Status::RnrRetryExceeded => 0x87,
            _ => 0x68,
        };
        Self { status, vendor_err }
    }
}
