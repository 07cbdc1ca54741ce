//! Keeps each handshake's socket open, because an idle queue pair never notices a dead peer.
//!
//! Only an orderly end of the stream counts, as when the peer's process exits. The socket may run
//! over a management network, whose faults must not end a connection on the fabric.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const CHECK_EVERY: Duration = Duration::from_millis(10);

/// The socket closes when its connection is dropped.
#[derive(Debug)]
pub(super) struct Lifeline {
    /// Padded away from the reference counts, which the set-up thread writes at each check.
    is_cut: CachePadded<AtomicBool>,
    socket: TcpStream,
}

impl Lifeline {
    #[inline]
    pub(super) fn is_cut(&self) -> bool {
        self.is_cut.load(Acquire)
    }

    /// Reads a socket that has news, and says whether it is still worth watching.
    fn read(&self) -> bool {
        match (&self.socket).read(&mut [0; 64]) {
            Ok(0) => {
                self.is_cut.store(true, Release);
                false
            }
            Ok(_) => true,
            Err(cause) => matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        }
    }
}

/// The set-up thread's view of the lifelines.
#[derive(Debug, Default)]
pub(super) struct Lifelines {
    watched: Vec<Weak<Lifeline>>,
    checked: Option<Instant>,
}

impl Lifelines {
    pub(super) fn add(&mut self, socket: TcpStream) -> Arc<Lifeline> {
        let lifeline = Arc::new(Lifeline { is_cut: CachePadded::default(), socket });
        if lifeline.socket.set_nonblocking(true).is_ok() {
            self.watched.push(Arc::downgrade(&lifeline));
        }
        lifeline
    }

    pub(super) fn check(&mut self) {
        if self.checked.is_some_and(|last| last.elapsed() < CHECK_EVERY) {
            return;
        }
        self.checked = Some(Instant::now());
        let live: Vec<_> = self.watched.drain(..).filter_map(|it| it.upgrade()).collect();
        let mut sockets: Vec<_> =
            live.iter().map(|it| PollFd::new(&it.socket, PollFlags::IN)).collect();
        let _ = poll(&mut sockets, Some(&Timespec::default()));
        let kept =
            live.iter().zip(&sockets).filter(|(it, news)| news.revents().is_empty() || it.read());
        self.watched.extend(kept.map(|(it, _)| Arc::downgrade(it)));
    }
}
