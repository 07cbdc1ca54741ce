//! Child processes that end with the test that started them.

use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

const ROLE: &str = "TICKWIRE_TEST_ROLE";

/// In a child started by [`Process::rerun`], the role that it was given.
pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// A child that is killed when this is dropped.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    /// Starts a command.
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().expect("the child starts"))
    }

    /// Runs the calling test again in a child, where [`role`] returns `role`. Its standard output
    /// is piped.
    pub fn rerun(role: &str) -> Self {
        let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
        let mut command = Command::new(std::env::current_exe().expect("the test program's path"));
        command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
        Self::spawn(command.env(ROLE, role).stdout(Stdio::piped()))
    }

    /// Sends a signal to this child alone.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).expect("the child takes the signal");
    }

    /// Waits for the child to end, for up to [`PATIENCE`](crate::PATIENCE).
    pub fn finish(&mut self) -> ExitStatus {
        crate::wait_for("the child to end", || {
            std::thread::sleep(std::time::Duration::from_millis(2));
            self.0.try_wait().expect("the child's status")
        })
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
