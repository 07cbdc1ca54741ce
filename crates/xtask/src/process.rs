//! Runs other programs, with errors that show the command.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Runs a command on this program's terminal, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start `{}`", show(command)))?;
    ensure!(status.success(), "`{}` failed ({status})", show(command));
    Ok(())
}

/// Runs a command and returns its standard output. A failure carries its standard error.
pub fn read(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(command)?).into_owned())
}

pub(crate) fn read_bytes(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot start `{}`", show(command)))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{}` failed ({})\n{errors}", show(command), output.status);
    Ok(output.stdout)
}

/// Whether a command starts and succeeds. It reads and prints nothing.
pub fn succeeds(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}

/// The folders on `PATH`, then the `sbin` folders, which an ordinary user's `PATH` lacks.
pub fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]).collect()
}

/// Finds a program in the [`search_path`].
pub fn find(program: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// A command as a person would type it.
pub fn show(command: &Command) -> String {
    join(std::iter::once(command.get_program()).chain(command.get_args()))
}

/// Words as one line of shell, each quoted if it has to be.
pub fn join(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// Text as one shell word.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_quoted_words_back_unchanged() {
        let words = ["plain", "", "two words", "it's", "$HOME `id`", "rdma://a?b=1&c=2", "行情"];
        let script = format!("printf '%s\\n' {}", join(words));
        let printed = read(Command::new("sh").args(["-c", &script])).unwrap();
        assert_eq!(printed.lines().collect::<Vec<_>>(), words);
    }

    #[test]
    fn a_failure_shows_the_command_and_what_it_said() {
        let error = read(Command::new("sh").args(["-c", "echo no$((1+1)) >&2; exit 3"]));
        let error = error.unwrap_err().to_string();
        assert!(error.contains("`sh -c '") && error.contains("no2"), "{error}");
    }
}
