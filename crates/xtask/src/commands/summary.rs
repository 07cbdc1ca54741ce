//! Keeps what passed, failed and was skipped, and prints it when all the steps have run.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

/// Whether this is a CI run, where nothing may be skipped for lack of a package.
pub(super) fn in_ci() -> bool {
    std::env::var_os("CI").is_some_and(|value| !value.is_empty() && value != "false")
}

pub(super) struct Summary {
    /// Whether a step that cannot run is a failure.
    strict: bool,
    failed: bool,
    lines: Vec<String>,
}

impl Summary {
    pub(super) fn new(strict: bool) -> Self {
        Self { strict, failed: false, lines: Vec::new() }
    }

    /// Runs one step. A failure is kept, and later steps still run.
    pub(super) fn step<T>(&mut self, name: &str, job: impl FnOnce() -> Result<T>) -> Option<T> {
        eprintln!("\nxtask: {name}");
        let start = Instant::now();
        let result = job();
        match &result {
            Ok(_) => self.note("ok", format!("{name} ({} s)", start.elapsed().as_secs())),
            Err(error) => self.fail(name, error),
        }
        result.ok()
    }

    /// Takes the result of a step's set-up, and notes why the step cannot run if that failed.
    pub(super) fn can_run<T>(&mut self, name: &str, set_up: Result<T>) -> Option<T> {
        match &set_up {
            Ok(_) => {}
            Err(error) if self.strict => self.fail(name, error),
            Err(error) => self.skip(name, &format!("{error:#}")),
        }
        set_up.ok()
    }

    pub(super) fn skip(&mut self, name: &str, reason: &str) {
        self.note("skipped", format!("{name}: {reason}"));
    }

    pub(super) fn fail(&mut self, name: &str, error: &anyhow::Error) {
        self.failed = true;
        self.note("FAILED", format!("{name}: {error:#}"));
    }

    fn note(&mut self, word: &str, text: String) {
        self.lines.push(format!("{word:>9}  {}", text.trim_end().replace('\n', "\n           ")));
    }

    pub(super) fn finish(self) -> ExitCode {
        println!("\n{}", self.lines.join("\n"));
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_step_that_cannot_run_fails_only_a_strict_run() {
        for (strict, word) in [(false, "skipped"), (true, "FAILED")] {
            let mut summary = Summary::new(strict);
            assert!(summary.can_run::<()>("lab", Err(anyhow!("no QEMU"))).is_none());
            assert_eq!(summary.step("later", || Ok(1)), Some(1));
            assert_eq!(summary.lines[0].trim(), format!("{word}  lab: no QEMU"));
            assert_eq!(summary.failed, strict);
        }
    }
}
