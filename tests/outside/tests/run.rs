//! Runs two feed handlers, the strategy and the gateway together, and checks what each prints.
//!
//! `ENDPOINTS` gives two feeds and a gateway, with spaces between. The default is shared memory.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

/// A running program, which is ended if the test fails first.
struct Program {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Program {
    fn start(path: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new("timeout");
        command.args(["120", path]).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn line(&mut self) -> String {
        self.output.next().expect("the program failed, or ran out of time").unwrap()
    }

    fn last_line(mut self) -> String {
        drop(self.child.stdin.take());
        let line = self.line();
        assert!(self.child.wait().unwrap().success());
        println!("{line}");
        line
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // `timeout` passes this signal on to its program, which it could not do with SIGKILL.
        if let Ok(None) = self.child.try_wait() {
            let _ = Command::new("sh").arg("-c").arg(format!("kill {}", self.child.id())).status();
            let _ = self.child.wait();
        }
    }
}

struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

/// The first core that this process may use.
fn first_core() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, list) = status.split_once("Cpus_allowed_list:").unwrap();
    list.trim_start().chars().take_while(char::is_ascii_digit).collect()
}

#[test]
fn every_quote_is_traded_or_refused_once_across_long_silences() {
    let name = format!("outside-{}", std::process::id());
    let local = format!("shm://{name}-rubber shm://{name}-meal shm://{name}");
    let endpoints = std::env::var("ENDPOINTS").unwrap_or(local);
    println!("{endpoints}");
    let urls: Vec<_> = endpoints.split(' ').collect();
    let journal = Folder(std::env::temp_dir().join(name));

    let arguments = [urls[2], journal.0.to_str().unwrap()];
    let gateway = Program::start(env!("CARGO_BIN_EXE_outside-gateway"), &arguments);
    let arguments = [urls[0], urls[1], urls[2], &first_core()];
    let mut strategy = Program::start(env!("CARGO_BIN_EXE_outside-strategy"), &arguments);
    let mut handlers = [[urls[0], "12000"], [urls[1], "3000"]]
        .map(|arguments| Program::start(env!("CARGO_BIN_EXE_outside-handler"), &arguments));
    assert_eq!(strategy.line(), "ready");
    for handler in &mut handlers {
        writeln!(handler.child.stdin.as_mut().unwrap()).unwrap();
    }

    // Quotes offer 1, 2 and 3 lots in turn, and the gateway's limit refuses 3. So 30 lots of each
    // instrument are bought, at its first price plus 425 in all.
    assert_eq!(
        strategy.last_line(),
        "Tally { quotes: 60, lost: 0, accepted: 40, rejected: 20, fills: 40, spent: 450850, \
         disconnects: 0 }"
    );
    assert_eq!(gateway.last_line(), r#"submitted 40, in doubt 0, ["m1901 30", "ru1901 30"]"#);
    assert_eq!(handlers.map(Program::last_line), ["published 30"; 2]);
}
