//! One host's results, and the Markdown that joins both hosts'.

use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use xtask::process::show;

/// A step's title, whether it passed if it is a check, and its command with all that it printed.
type Step = (String, Option<bool>, String);

pub(super) struct Report {
    host: Ipv4Addr,
    steps: Vec<Step>,
}

impl Report {
    pub(super) fn new(host: Ipv4Addr) -> Self {
        Self { host, steps: Vec::new() }
    }

    /// Keeps what a command says of the host, whatever its status.
    pub(super) fn note(&mut self, title: &str, command: &mut Command) {
        self.steps.push((title.into(), None, capture(title, command).1));
    }

    /// Keeps what a command prints, and whether it succeeded.
    pub(super) fn check(&mut self, title: &str, command: &mut Command) {
        let (has_passed, text) = capture(title, command);
        self.steps.push((title.into(), Some(has_passed), text));
    }

    pub(super) fn has_passed(&self) -> bool {
        self.steps.iter().all(|step| step.1 != Some(false))
    }

    pub(super) fn to_text(&self) -> String {
        serde_json::json!([self.host, self.steps]).to_string()
    }

    pub(super) fn from_text(text: &str) -> Result<Self> {
        let (host, steps) =
            serde_json::from_str(text).context("the other host's results are bad")?;
        Ok(Self { host, steps })
    }
}

fn capture(title: &str, command: &mut Command) -> (bool, String) {
    eprintln!("xtask: {title}");
    let (has_passed, printed) = match command.stdin(Stdio::null()).output() {
        Ok(it) => {
            (it.status.success(), String::from_utf8_lossy(&[it.stdout, it.stderr].concat()).into())
        }
        Err(error) => (false, format!("it did not start: {error}")),
    };
    (has_passed, format!("$ {}\n{printed}", show(command)))
}

/// A table of the checks.
pub(super) fn summary(reports: &[Report]) -> String {
    let mut text = String::from("| Host | Check | Result |\n|---|---|---|\n");
    for Report { host, steps } in reports {
        for (title, has_passed) in steps.iter().filter_map(|step| Some((&step.0, step.1?))) {
            text += &format!(
                "| {host} | {title} | {} |\n",
                if has_passed { "passed" } else { "FAILED" }
            );
        }
    }
    text
}

pub(super) fn document(reports: &[Report]) -> String {
    let mut text =
        format!("# Tickwire {} on two hosts\n\n{}", env!("CARGO_PKG_VERSION"), summary(reports));
    for Report { host, steps } in reports {
        for (title, _, printed) in steps {
            // An indented block stays a block, whatever the output holds.
            let block: String = printed.lines().map(|line| format!("    {line}\n")).collect();
            text += &format!("\n## {host}: {title}\n\n{block}");
        }
    }
    text
}
