//! All the state of one fabric.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::objects::{Channel, CmId, CompletionQueue, Context, Join, Object, Queues, Region};
use crate::record::{Call, Counters, Datagram, Entry, Verb};
use crate::setup::{PortId, Setup};

/// An errno.
pub(crate) type Errno = i32;

/// Says whether to drop a datagram.
pub(crate) type Loss = Box<dyn FnMut(&Datagram<'_>) -> bool + Send>;

/// Every table is keyed by handles from one sequence. A queue pair's number and a region's key are
/// their handles.
pub(crate) struct World {
    pub(crate) setup: Setup,
    pub(crate) folder: PathBuf,
    /// The kernel's index of each present device, by its first port. It changes with each reload.
    pub(crate) device_indexes: BTreeMap<PortId, u32>,
    last_handle: u32,

    pub(crate) contexts: BTreeMap<u32, Context>,
    pub(crate) objects: BTreeMap<u32, Object>,
    pub(crate) regions: BTreeMap<u32, Region>,
    pub(crate) completion_queues: BTreeMap<u32, CompletionQueue>,
    pub(crate) queue_pairs: BTreeMap<u32, Queues>,
    pub(crate) channels: BTreeMap<u32, Channel>,
    pub(crate) cm_ids: BTreeMap<u32, CmId>,
    pub(crate) joins: BTreeMap<u32, Join>,

    pub(crate) loss: Option<Loss>,
    pub(crate) refusal: Option<(Verb, Errno)>,
    pub(crate) is_held: bool,
    pub(crate) is_ended: bool,

    pub(crate) calls: Vec<Call>,
    pub(crate) entries: Option<Vec<Entry>>,
    pub(crate) counters: Counters,
    pub(crate) violations: Vec<String>,
}

impl World {
    pub(crate) fn new(setup: Setup, folder: PathBuf) -> Self {
        Self {
            setup,
            folder,
            device_indexes: BTreeMap::new(),
            // libmlx5 takes 0x100 for the key that ends a list of segments.
            last_handle: 0x1000,
            contexts: BTreeMap::new(),
            objects: BTreeMap::new(),
            regions: BTreeMap::new(),
            completion_queues: BTreeMap::new(),
            queue_pairs: BTreeMap::new(),
            channels: BTreeMap::new(),
            cm_ids: BTreeMap::new(),
            joins: BTreeMap::new(),
            loss: None,
            refusal: None,
            is_held: false,
            is_ended: false,
            calls: Vec::new(),
            entries: None,
            counters: Counters::default(),
            violations: Vec::new(),
        }
    }

    pub(crate) fn new_handle(&mut self) -> u32 {
        self.last_handle += 1;
        self.last_handle
    }

    pub(crate) fn queues(&mut self, number: u32) -> &mut Queues {
        self.queue_pairs.get_mut(&number).expect("the queue pair exists")
    }

    pub(crate) fn remove_object(&mut self, handle: u32) {
        self.objects.remove(&handle);
        self.regions.remove(&handle);
        self.completion_queues.remove(&handle);
        self.queue_pairs.remove(&handle);
    }

    pub(crate) fn remove_objects_of(&mut self, context: u32) {
        let owned = self.objects.iter().filter(|(_, object)| object.context == context);
        for handle in owned.map(|(&handle, _)| handle).collect::<Vec<_>>() {
            self.remove_object(handle);
        }
    }

    /// Notes something that no correct program does. The first hundred are kept.
    pub(crate) fn violation(&mut self, what: String) {
        if self.violations.len() < 100 {
            eprintln!("ConnectX model: {what}");
            self.violations.push(what);
        }
    }
}
