//! A gateway's options.

use std::time::Duration;

use tickwire::order::{Access, Durability, GatewayBuilder};

use super::venue::CVenue;
use crate::boundary::{CText, Failed, Growing, configure, invalid};

/// A gateway's options. Zero or null keeps a default.
#[repr(C)]
pub struct tw_gateway_options {
    size: usize,
    /// The folder with a file `NAME.key` for each session. With no keys, and without
    /// `allow_anyone`, the endpoint must be shared memory or loopback.
    keys_folder: CText,
    /// Where a thread of the library's serves drop copy readers.
    drop_copy: CText,
    /// The folder of those readers' keys.
    drop_copy_keys_folder: CText,
    /// The size of each new journal file in bytes.
    segment_len: usize,
    max_clients: usize,
    max_open_orders: usize,
    max_ended_orders: usize,
    max_fills: usize,
    /// How many orders and replaces may await the venue's answer.
    venue_window: usize,
    /// How long a request may be held for the venue before it is rejected.
    max_hold_ns: u64,
    /// How long the venue may leave a request unanswered before it is in doubt.
    answer_timeout_ns: u64,
    /// Lets any session log in with no key, from any host that can reach the endpoint.
    allow_anyone: bool,
    /// Puts each record on the disk before it is acted on.
    survive_power_loss: bool,
    /// Cancels every session's open orders when its connection ends.
    cancel_on_disconnect: bool,
    /// Where a thread of the library's serves `tickwire control`. With neither folder of keys, it
    /// must be shared memory or loopback.
    control: CText,
    /// The folder of the keys of operators who may make changes.
    control_keys_folder: CText,
    /// The folder of the keys of operators who may only look.
    control_read_only_keys_folder: CText,
}

// SAFETY: it starts with its size, and zero is null, false or 0 in every field.
unsafe impl Growing for tw_gateway_options {}

impl tw_gateway_options {
    pub(super) fn apply(
        &self,
        mut builder: GatewayBuilder<CVenue>,
    ) -> Result<GatewayBuilder<CVenue>, Failed> {
        if self.allow_anyone && self.keys_folder.is_given() {
            return Err(invalid("set `keys_folder` or `allow_anyone`, and not both"));
        }
        let keys_in = |folder: &CText| -> Result<Access, Failed> {
            Ok(if folder.is_given() { Access::keys_in(folder.path("")?)? } else { Access::local() })
        };
        let (full, read_only) = (&self.control_keys_folder, &self.control_read_only_keys_folder);
        if !self.control.is_given() && (full.is_given() || read_only.is_given()) {
            return Err(invalid("operators' keys need a `control` endpoint"));
        }
        let mut operators = keys_in(full)?;
        if read_only.is_given() {
            operators =
                operators.read_only_keys_in(read_only.path("control_read_only_keys_folder")?)?;
        }
        configure!(builder {
            self.control.is_given() => control(self.control.get("control")?, operators),
            self.keys_folder.is_given() => access(keys_in(&self.keys_folder)?),
            self.allow_anyone => access(Access::anyone()),
            self.drop_copy.is_given() =>
                drop_copy(self.drop_copy.get("drop_copy")?, keys_in(&self.drop_copy_keys_folder)?),
            self.segment_len != 0 => segment_len(self.segment_len),
            self.max_clients != 0 => max_clients(self.max_clients),
            self.max_open_orders != 0 => max_open_orders(self.max_open_orders),
            self.max_ended_orders != 0 => max_ended_orders(self.max_ended_orders),
            self.max_fills != 0 => max_fills(self.max_fills),
            self.venue_window != 0 => venue_window(self.venue_window),
            self.max_hold_ns != 0 => max_hold(Duration::from_nanos(self.max_hold_ns)),
            self.answer_timeout_ns != 0 =>
                answer_timeout(Duration::from_nanos(self.answer_timeout_ns)),
            self.survive_power_loss => durability(Durability::PowerLoss),
            self.cancel_on_disconnect => cancel_on_disconnect(true),
        });
        Ok(builder)
    }
}
