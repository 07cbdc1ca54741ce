//! Keeps a forked child from holding, using or closing what its parent opened.
//!
//! `exec` closes every descriptor of ours. A child that only forks would keep them, and with them
//! its parent's names, ports and connections.

use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// How many forks lie between the first process and this one.
static DEPTH: AtomicU32 = AtomicU32::new(0);
/// The descriptor of each live [`CloseOnFork`].
static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The thread that forks holds the list meanwhile, so the child never sees it half changed.
    static HELD: Cell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { Cell::new(None) };
}

fn descriptors() -> MutexGuard<'static, Vec<RawFd>> {
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    let _ = HELD.try_with(|held| held.set(Some(descriptors())));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(Cell::take);
}

extern "C" fn in_child() {
    DEPTH.fetch_add(1, Relaxed);
    let Ok(Some(mut descriptors)) = HELD.try_with(Cell::take) else { return };
    for descriptor in descriptors.drain(..) {
        // SAFETY: the child has this one thread, and the number is open again before any other code
        // runs, so its owner can still close it. Closing first makes room under the process's limit.
        unsafe {
            libc::close(descriptor);
            let inert = libc::open(c"/".as_ptr(), libc::O_PATH | libc::O_CLOEXEC);
            if inert != descriptor {
                libc::dup3(inert, descriptor, libc::O_CLOEXEC);
                libc::close(inert);
            }
        }
    }
}

/// The process in which a value was made.
#[derive(Clone, Copy, Debug)]
pub struct Origin(u32);

impl Origin {
    /// This process.
    pub fn here() -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers are plain functions that do not unwind.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        Self(DEPTH.load(Relaxed))
    }

    /// Whether the caller is a forked child of that process. It makes no system call.
    #[inline(always)]
    pub fn is_inherited(self) -> bool {
        self.0 != DEPTH.load(Relaxed)
    }
}

/// A file or socket that a forked child does not hold. There, every call on it fails.
#[derive(Debug)]
pub struct CloseOnFork<T: AsFd> {
    /// `None` only while it is being dropped.
    inner: Option<T>,
    origin: Origin,
}

impl<T: AsFd> CloseOnFork<T> {
    /// Takes something that is open already. A child that was forked before now still holds it.
    pub fn new(inner: T) -> Self {
        let origin = Origin::here();
        descriptors().push(inner.as_fd().as_raw_fd());
        Self { inner: Some(inner), origin }
    }

    /// Takes what `open` makes. Any fork waits for `open`, so it must not block or come back here.
    ///
    /// # Errors
    /// That of `open`.
    pub fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        let origin = Origin::here();
        let mut descriptors = descriptors();
        let inner = open()?;
        descriptors.push(inner.as_fd().as_raw_fd());
        Ok(Self { inner: Some(inner), origin })
    }

    /// Whether the caller is a forked child, in which this is closed.
    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.origin.is_inherited()
    }
}

impl<T: AsFd> Deref for CloseOnFork<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.inner.as_ref().expect("it is taken only by `drop`")
    }
}

impl<T: AsFd> Drop for CloseOnFork<T> {
    fn drop(&mut self) {
        let (mut descriptors, own) = (descriptors(), self.as_fd().as_raw_fd());
        descriptors.retain(|&descriptor| descriptor != own);
        // Closed under the lock, so that no fork finds it open and unlisted.
        self.inner = None;
    }
}

/// A value that a forked child never drops, because that would destroy it for the parent too.
#[derive(Debug)]
pub struct LeakOnFork<T> {
    inner: ManuallyDrop<T>,
    origin: Origin,
}

impl<T> LeakOnFork<T> {
    /// Ties `inner` to this process.
    pub fn new(inner: T) -> Self {
        Self { inner: ManuallyDrop::new(inner), origin: Origin::here() }
    }

    /// Whether the caller is a forked child.
    pub fn is_inherited(&self) -> bool {
        self.origin.is_inherited()
    }
}

impl<T> Deref for LeakOnFork<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for LeakOnFork<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

impl<T> Drop for LeakOnFork<T> {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: this runs once, and nothing uses the value afterwards.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}
