//! Prints checks, and turns them into an exit status.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde_json::json;
use tickwire_fabric::{Check, Status};

use crate::output::Output;

/// Prints the checks, each with its `value` if it has one. The status is 1 if any `fails`.
pub(super) fn report(
    out: &mut Output,
    checks: &[Check],
    fails: impl Fn(&Check) -> bool,
    value: impl Fn(&Check) -> Option<f64>,
) -> anyhow::Result<ExitCode> {
    let has_failed = checks.iter().any(fails);
    match print(out, checks, value) {
        Ok(()) => Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }),
        // A closed pipe is no error, but it must not turn a failed check into a success.
        Err(cause) if has_failed => anyhow::bail!("a check failed, and {cause}"),
        Err(cause) => Err(cause.into()),
    }
}

fn print(
    out: &mut Output,
    checks: &[Check],
    value: impl Fn(&Check) -> Option<f64>,
) -> io::Result<()> {
    let has_colour = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let mut place = None;
    for check in checks {
        let Check { name, device, status, found, advice, .. } = check;
        if !out.is_json() && place != device.as_ref() {
            place = device.as_ref();
            out.text(format_args!("\n{}", place.map_or("general", String::as_str)))?;
        }
        let colour = match status {
            Status::Pass => 32,
            Status::Fail => 31,
            _ => 33,
        };
        let mut text = match has_colour {
            true => format!("  \x1b[{colour}m{status:<7}\x1b[0m  {name:<width$}  {found}"),
            false => format!("  {status:<7}  {name:<width$}  {found}"),
        };
        if !advice.is_empty() {
            text += &format!("\n{:indent$}-> {advice}", "", indent = width + 13);
        }
        let mut fields = json!({
            "name": name, "device": device, "status": status.to_string(), "found": found,
            "advice": advice,
        });
        if let Some(value) = value(check) {
            fields["value"] = value.into();
        }
        out.event("check", fields, text)?;
    }
    let count =
        |status| format!("{} {status}", checks.iter().filter(|it| it.status == status).count());
    let counts = [Status::Pass, Status::Warn, Status::Fail, Status::Unknown].map(count);
    if !out.is_json() {
        out.text(format_args!("\n{}", counts.join(", ")))?;
    }
    out.flush()
}
