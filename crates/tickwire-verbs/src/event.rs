//! A device's asynchronous events.

use crate::sys::{ibv_async_event, ibv_event_type as Raw};

/// Something that happened to a device. A number in a variant is the port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceEvent {
    /// The port became active.
    PortUp(u8),
    /// The port lost its link.
    PortDown(u8),
    /// The port has a new LID.
    LidChanged(u8),
    /// The port's GID table changed.
    GidsChanged(u8),
    /// The port's P_Key table changed.
    PKeysChanged(u8),
    /// A new subnet manager took over, or one asked the port to register again.
    ManagerChanged(u8),
    /// A queue pair or a completion queue of this [`Device`](crate::Device) failed.
    QueueFailed,
    /// The device failed or was removed.
    DeviceFailed,
    /// Any other event. A later release may give it a variant of its own.
    #[non_exhaustive]
    Other {
        /// Its `ibv_event_type`.
        kind: u32,
    },
}

impl DeviceEvent {
    pub(crate) fn new(raw: &ibv_async_event) -> Self {
        // SAFETY: the event was zeroed before it was filled, and any bits are a valid integer.
        let port = unsafe { raw.element.port_num } as u8;
        let known = [
            (Raw::IBV_EVENT_PORT_ACTIVE, Self::PortUp(port)),
            (Raw::IBV_EVENT_PORT_ERR, Self::PortDown(port)),
            (Raw::IBV_EVENT_LID_CHANGE, Self::LidChanged(port)),
            (Raw::IBV_EVENT_GID_CHANGE, Self::GidsChanged(port)),
            (Raw::IBV_EVENT_PKEY_CHANGE, Self::PKeysChanged(port)),
            (Raw::IBV_EVENT_SM_CHANGE, Self::ManagerChanged(port)),
            (Raw::IBV_EVENT_CLIENT_REREGISTER, Self::ManagerChanged(port)),
            (Raw::IBV_EVENT_CQ_ERR, Self::QueueFailed),
            (Raw::IBV_EVENT_QP_FATAL, Self::QueueFailed),
            (Raw::IBV_EVENT_QP_REQ_ERR, Self::QueueFailed),
            (Raw::IBV_EVENT_QP_ACCESS_ERR, Self::QueueFailed),
            (Raw::IBV_EVENT_DEVICE_FATAL, Self::DeviceFailed),
        ];
        let found = known.into_iter().find(|&(kind, _)| kind == raw.event_type);
        found.map_or(Self::Other { kind: raw.event_type }, |(_, event)| event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::Zeroed;

    #[test]
    fn an_event_newer_than_the_binding_is_read_as_a_number() {
        let mut raw = ibv_async_event::zeroed();
        raw.element.port_num = 2;
        raw.event_type = 10;
        assert_eq!(DeviceEvent::new(&raw), DeviceEvent::PortDown(2));
        raw.event_type = 77;
        assert_eq!(DeviceEvent::new(&raw), DeviceEvent::Other { kind: 77 });
    }
}
