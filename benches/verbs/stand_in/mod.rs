//! A stand-in for libibverbs and librdmacm: two InfiniBand ports, joined in memory.
//!
//! A program that includes this module defines the libraries' symbols itself, so the linker leaves
//! out the binding's loader. Packets arrive at once. It enforces the rules that a card would: queue
//! sizes, the inline limit, partitions, Q_Keys, and a receive for every RC send.

#![allow(unsafe_code)]

mod data;
mod manager;
mod objects;

use std::collections::VecDeque;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rdma_mummy_sys::ibv_qp_attr;

/// The most that a queue pair may ask to send inline. It is less than Tickwire asks for first.
const MAX_INLINE: u32 = 128;

/// Device `standin_N`'s one port. Its LID is N + 1, and its IPoIB address is 192.0.2.(N + 1).
#[derive(Clone, Debug)]
pub(crate) struct Port {
    pub(crate) state: u32,
    pub(crate) pkeys: Vec<u16>,
    pub(crate) ipoib_pkey: u16,
}

/// What a test may set, and what it may look at afterwards.
pub(crate) struct Fabric {
    pub(crate) ports: [Port; 2],
    pub(crate) group_service_level: u8,
    pub(crate) refuses_send_only: bool,
    /// The name of a verb that fails.
    pub(crate) failing: &'static str,
    /// The names of the verbs that destroy, in the order called.
    pub(crate) destroyed: Vec<&'static str>,
    /// The values of each `ibv_modify_qp`, with the device's number.
    pub(crate) modified: Vec<(usize, ibv_qp_attr)>,
    /// The access flags of each `ibv_reg_mr`.
    pub(crate) registered: Vec<i32>,
    pub(crate) sends: u64,
    pub(crate) not_ready: u64,
}

impl Default for Fabric {
    fn default() -> Self {
        Self {
            ports: [(); 2].map(|()| Port { state: 4, pkeys: vec![0xffff], ipoib_pkey: 0xffff }),
            group_service_level: 0,
            refuses_send_only: false,
            failing: "",
            destroyed: vec![],
            modified: vec![],
            registered: vec![],
            sends: 0,
            not_ready: 0,
        }
    }
}

/// Everything behind the verbs. Objects are numbered by their place here.
#[derive(Default)]
pub(crate) struct World {
    pub(crate) fabric: Fabric,
    queue_pairs: Vec<data::QueuePair>,
    cqs: Vec<VecDeque<data::Completion>>,
    /// The events of each open context and each rdma_cm channel.
    mailboxes: Vec<manager::Mailbox>,
}

pub(crate) fn world() -> MutexGuard<'static, World> {
    static WORLD: LazyLock<Mutex<World>> = LazyLock::new(Mutex::default);
    WORLD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A C struct on the heap, zeroed and then set up. It is never freed.
fn object<T>(set: impl FnOnce(&mut T)) -> *mut T {
    // SAFETY: it is used only for C structs of integers, pointers and optional functions.
    let object = Box::leak(Box::new(unsafe { std::mem::zeroed() }));
    set(object);
    object
}

/// Defines C functions whose bodies trust their arguments, as the real library does.
macro_rules! verbs {
    ($(fn $name:ident($($argument:tt: $kind:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub(super) unsafe extern "C" fn $name($($argument: $kind),*) $(-> $result)? {
            // SAFETY: the caller keeps to the verb's man page.
            unsafe { $body }
        }
    )*};
}
use verbs;
