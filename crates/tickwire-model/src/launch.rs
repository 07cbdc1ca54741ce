//! Starts processes on the model.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::fabric::{Fabric, place_on_host};
use crate::setup::Setup;
use crate::wire;

/// The file that shows that the test's body was reached in the new process.
const STARTED: &str = "started";

/// Runs the body of the calling test on the first host of a new fabric.
///
/// Libraries can be preloaded only as a process starts, so this runs the test again in a process of
/// its own. Call it once in a test, before anything else. If the body starts the same test yet
/// again, that process joins the fabric, and can use its [`Fabric`] only to start commands.
///
/// # Panics
/// The body panicked, or the model saw a violation.
pub fn run(setup: Setup, body: impl FnOnce(&Fabric)) {
    if let Some(socket) = std::env::var_os(wire::SOCKET_VARIABLE).map(PathBuf::from) {
        let folder = socket.parent().expect("the socket is in a folder");
        let is_first = std::fs::File::create_new(folder.join(STARTED)).is_ok();
        return body(&Fabric::in_folder(setup, folder, is_first));
    }
    let folder = tempfile::tempdir().expect("a temporary folder");
    let status = this_test(folder.path()).status().expect("the test starts again");
    assert!(status.success(), "the test failed on the ConnectX model ({status})");
    assert!(folder.path().join(STARTED).exists(), "the test did not reach the model");
}

fn this_test(folder: &Path) -> Command {
    let thread = std::thread::current();
    let mut command = Command::new(std::env::current_exe().expect("the test program's path"));
    command.arg(thread.name().expect("a test's thread has its name"));
    command.args(["--exact", "--include-ignored", "--nocapture"]);
    // The harness's own report would only repeat the caller's.
    command.stdout(std::process::Stdio::null());
    place_on_host(&mut command, folder, 0);
    command
}
