//! One publication and one subscription on Aeron's C client, called with no wrapper between.
//!
//! `docs/benchmarks.md` lists these settings. Any of them can be overridden through Aeron's own
//! environment variables, to look for a faster one.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rusteron_media_driver::bindings::*;
use tickwire_harness::{Job, Task};

const SET_UP_LIMIT: Duration = Duration::from_secs(20);

pub struct Session {
    client: *mut aeron_t,
    publication: *mut aeron_exclusive_publication_t,
    image: *mut aeron_image_t,
    /// Null in a process that uses the other's driver.
    driver: *mut aeron_driver_t,
    /// Whether this thread runs the driver's duty cycle.
    invokes_driver: bool,
}

fn check(status: c_int) -> Result<c_int> {
    if status < 0 {
        // SAFETY: Aeron returns its thread's own terminated message.
        bail!("Aeron: {}", unsafe { CStr::from_ptr(aeron_errmsg()) }.to_string_lossy());
    }
    Ok(status)
}

fn configure(job: &Job, is_udp: bool) {
    // Over UDP each process has a driver and runs it inline, so two cores hold all of Aeron with
    // no hand-over between threads. Over IPC the driver is off the data path, and mostly sleeps.
    let owner = if is_udp { job.channels().0 } else { job.port };
    let term = if job.task == Task::Stream { "64m" } else { "16m" };
    let settings = [
        ("AERON_DIR", &*format!("/dev/shm/aeron-bench-{owner}")),
        ("AERON_THREADING_MODE", if is_udp { "INVOKER" } else { "SHARED" }),
        ("AERON_SHARED_IDLE_STRATEGY", "sleep-ns"),
        (
            "AERON_SHARED_IDLE_STRATEGY_INIT_ARGS",
            if job.task == Task::Stream { "1ms" } else { "10ms" },
        ),
        ("AERON_IPC_TERM_BUFFER_LENGTH", term),
        ("AERON_TERM_BUFFER_LENGTH", "4m"),
        ("AERON_TERM_BUFFER_SPARSE_FILE", "false"),
        ("AERON_CLIENT_PRE_TOUCH_MAPPED_MEMORY", "true"),
        ("AERON_RECEIVER_IO_VECTOR_CAPACITY", "1"),
        ("AERON_SENDER_IO_VECTOR_CAPACITY", "1"),
        ("AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND", "1"),
    ];
    // With its defaults, Aeron is told only where its files go.
    let count = if job.subject == "ipc-defaults" { 1 } else { settings.len() };
    for (name, value) in
        settings.into_iter().take(count).filter(|(name, _)| std::env::var_os(name).is_none())
    {
        // SAFETY: the process has one thread so far.
        unsafe { std::env::set_var(name, value) };
    }
}

impl Session {
    pub fn open(job: &Job) -> Result<Self> {
        let is_udp = job.subject == "udp";
        configure(job, is_udp);
        let channel = |port| {
            let udp = format!("aeron:udp?endpoint=127.0.0.1:{port}");
            CString::new(if is_udp { &udp } else { "aeron:ipc" })
        };
        let (to, from) = job.channels();
        let (client, publication, image, driver) = (null_mut(), null_mut(), null_mut(), null_mut());
        let mut this = Self { client, publication, image, driver, invokes_driver: is_udp };
        // SAFETY: each call gets what the one before it made, and every pointer lives until `close`.
        unsafe {
            if is_udp || !job.is_near {
                let mut context = null_mut();
                check(aeron_driver_context_init(&mut context))?;
                check(aeron_driver_init(&mut this.driver, context))?;
                check(aeron_driver_start(this.driver, is_udp))?;
                this.invoke();
            }
            let (mut context, mut adding, mut subscription) = (null_mut(), null_mut(), null_mut());
            check(aeron_context_init(&mut context))?;
            check(aeron_init(&mut this.client, context))?;
            check(aeron_start(this.client))?;

            let (client, uri, none) = (this.client, channel(from)?, null_mut());
            let stream = from.into();
            check(aeron_async_add_subscription(
                &mut adding,
                client,
                uri.as_ptr(),
                stream,
                None,
                none,
                None,
                none,
            ))?;
            this.wait(|| {
                Ok(check(aeron_async_add_subscription_poll(&mut subscription, adding))? > 0)
            })?;
            let (mut adding, uri, mut publication) = (null_mut(), channel(to)?, null_mut());
            check(aeron_async_add_exclusive_publication(
                &mut adding,
                client,
                uri.as_ptr(),
                to.into(),
            ))?;
            this.wait(|| {
                Ok(check(aeron_async_add_exclusive_publication_poll(&mut publication, adding))? > 0)
            })?;
            this.wait(|| Ok(aeron_exclusive_publication_is_connected(publication)))?;
            this.wait(|| Ok(aeron_subscription_image_count(subscription) > 0))?;
            this.publication = publication;
            this.image = aeron_subscription_image_at_index(subscription, 0);
        }
        Ok(this)
    }

    fn wait(&self, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        while !is_done()? {
            ensure!(start.elapsed() < SET_UP_LIMIT, "Aeron did not connect");
            self.invoke();
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    #[inline(always)]
    fn invoke(&self) {
        if self.invokes_driver {
            // SAFETY: the driver was started for a manual loop, and only this thread runs it.
            unsafe { aeron_driver_main_do_work(self.driver) };
        }
    }

    /// Claims space in the log, so that the message is written in place, and waits out back-pressure.
    #[inline(always)]
    pub fn send(&self, len: usize, fill: impl FnOnce(&mut [u8])) {
        let mut claim =
            aeron_buffer_claim_t { frame_header: null_mut(), data: null_mut(), length: 0 };
        // SAFETY: a claim that succeeds lends `len` bytes until it is committed.
        unsafe {
            while aeron_exclusive_publication_try_claim(self.publication, len, &mut claim) < 0 {
                self.invoke();
            }
            fill(std::slice::from_raw_parts_mut(claim.data, len));
            aeron_buffer_claim_commit(&mut claim);
        }
    }

    /// Polls the image itself, which skips the subscription's list of images.
    #[inline(always)]
    pub fn poll<F: FnMut(&[u8])>(&self, limit: usize, mut on_message: F) -> c_int {
        unsafe extern "C-unwind" fn call<F: FnMut(&[u8])>(
            closure: *mut c_void,
            bytes: *const u8,
            len: usize,
            _: *mut aeron_header_t,
        ) {
            // SAFETY: `closure` is the `F` below, and Aeron lends `len` bytes for the call.
            unsafe { (*closure.cast::<F>())(std::slice::from_raw_parts(bytes, len)) }
        }
        self.invoke();
        let closure = (&raw mut on_message).cast();
        // SAFETY: the image is retained, and the closure outlives the call.
        unsafe { aeron_image_poll(self.image, Some(call::<F>), closure, limit) }
    }

    pub fn close(self) {
        // Lets the last message leave, and the other side finish with this side's driver.
        let start = Instant::now();
        let linger = Duration::from_millis(if self.driver.is_null() { 0 } else { 100 });
        let _ = self.wait(|| Ok(start.elapsed() > linger));
        // The driver and the client go with the process, and only their files need removing.
        if let Some(directory) = std::env::var_os("AERON_DIR").filter(|_| !self.driver.is_null()) {
            let _ = std::fs::remove_dir_all(directory);
        }
    }
}
