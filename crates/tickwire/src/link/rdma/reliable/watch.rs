//! Watches each connection from the set-up thread, because an idle queue pair notices nothing.
//!
//! The handshake's socket stays open, and its orderly end shows that the peer's process has gone.
//! No other fault of the socket counts, since it may run over a management network. The device's
//! events show that the port has gone, long before the card would give up on a send.

use std::io::{ErrorKind, Read};
use std::net::{IpAddr, TcpStream};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tickwire_shm::fork::CloseOnFork;
use tickwire_verbs::{Device, DeviceEvent};

use crate::link::rdma::ports::{Chosen, Ports, device_away};
use crate::link::rdma::wanted::Wanted;
use crate::link::{Disconnect, RdmaError};

const CHECK_EVERY: Duration = Duration::from_millis(10);

/// What is watched for one connection. The socket closes when the connection is dropped.
#[derive(Debug)]
pub(super) struct Liveness {
    /// Padded away from the reference counts, which the set-up thread writes at each check.
    end: CachePadded<OnceLock<Disconnect>>,
    socket: CloseOnFork<TcpStream>,
    chosen: Chosen,
}

impl Liveness {
    #[inline]
    pub(super) fn end(&self) -> Option<Disconnect> {
        self.end.get().copied()
    }

    /// Reads a socket that has news, and says whether it is still worth polling.
    fn read(&self) -> bool {
        match (&*self.socket).read(&mut [0; 64]) {
            Ok(0) => {
                let _ = self.end.set(Disconnect::Closed);
                false
            }
            Ok(_) => true,
            Err(cause) => matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        }
    }
}

/// An endpoint's open devices, and the connections that are on them.
#[derive(Debug)]
pub(super) struct Watcher {
    wanted: Wanted,
    /// `None` from a device's failure until the next connection, since its context never recovers.
    ports: Option<Ports>,
    /// The name of the device that was last chosen.
    last_device: Option<String>,
    /// Each with whether its socket is still polled.
    watched: Vec<(Weak<Liveness>, bool)>,
    checked: Instant,
}

impl Watcher {
    pub(super) fn new(wanted: Wanted) -> Self {
        Self { wanted, ports: None, last_device: None, watched: vec![], checked: Instant::now() }
    }

    /// Finds the port for a new connection.
    pub(super) fn choose(&mut self, hint: Option<IpAddr>) -> Result<Chosen, RdmaError> {
        // Events from before this moment must not end the new connection.
        self.check();
        let chosen = self.find(hint).map_err(|error| {
            // While the fabric's card is away, the error is about whichever card is left.
            let is_away = |name: &&str| !self.ports.as_ref().is_some_and(|it| it.has_working(name));
            self.last_device.as_deref().filter(is_away).map_or(error, device_away)
        })?;
        self.last_device = Some(chosen.port.device.name().to_owned());
        Ok(chosen)
    }

    /// Opens the devices afresh if those that are open will not do, or if the host's have changed.
    fn find(&mut self, hint: Option<IpAddr>) -> Result<Chosen, RdmaError> {
        if let Some(ports) = self.ports.as_ref().filter(|ports| ports.is_current())
            && let Ok(chosen) = ports.choose(hint)
        {
            return Ok(chosen);
        }
        self.ports = None;
        self.ports.insert(Ports::open(&self.wanted)?).choose(hint)
    }

    pub(super) fn add(&mut self, socket: TcpStream, chosen: Chosen) -> Arc<Liveness> {
        let is_polled = socket.set_nonblocking(true).is_ok();
        // Events that were read during the handshake have passed this connection by.
        let end = chosen.ended_since().map(Disconnect::Fabric);
        let end = CachePadded::new(end.map_or_else(OnceLock::new, OnceLock::from));
        let liveness = Arc::new(Liveness { end, socket: CloseOnFork::new(socket), chosen });
        self.watched.push((Arc::downgrade(&liveness), is_polled));
        liveness
    }

    pub(super) fn check_if_due(&mut self) {
        if self.checked.elapsed() >= CHECK_EVERY {
            self.check();
        }
    }

    fn check(&mut self) {
        self.checked = Instant::now();
        let live =
            self.watched.drain(..).filter_map(|(it, is_polled)| Some((it.upgrade()?, is_polled)));
        let mut live: Vec<_> = live.collect();
        self.read_events(&live);
        let polled = live.iter().filter(|(_, is_polled)| *is_polled);
        let mut sockets: Vec<_> =
            polled.map(|(it, _)| PollFd::new(&*it.socket, PollFlags::IN)).collect();
        let _ = poll(&mut sockets, Some(&Timespec::default()));
        let is_quiet: Vec<_> = sockets.iter().map(|it| it.revents().is_empty()).collect();
        let polled = live.iter_mut().filter(|(_, is_polled)| *is_polled);
        for ((liveness, is_polled), is_quiet) in polled.zip(is_quiet) {
            *is_polled = is_quiet || liveness.read();
        }
        self.watched.extend(live.iter().map(|(it, is_polled)| (Arc::downgrade(it), *is_polled)));
    }

    /// A connection may be on a device that was opened before the ones in `ports`.
    fn read_events(&mut self, live: &[(Arc<Liveness>, bool)]) {
        let mut devices: Vec<Device> = vec![];
        let in_use = live.iter().map(|(it, _)| &it.chosen.port.device);
        for device in self.ports.iter().flat_map(Ports::devices).chain(in_use) {
            if !devices.contains(device) {
                devices.push(device.clone());
            }
        }
        for device in devices {
            device.sync_clock();
            while let Some(event) = device.next_event() {
                if event == DeviceEvent::DeviceFailed {
                    self.ports = None;
                }
                for (liveness, _) in live.iter().filter(|(it, _)| it.chosen.port.device == device) {
                    if let Some(cause) = liveness.chosen.ended_by(event) {
                        let _ = liveness.end.set(Disconnect::Fabric(cause));
                    }
                }
            }
        }
    }
}
