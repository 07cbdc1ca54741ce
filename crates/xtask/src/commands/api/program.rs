//! Lists the program's commands, arguments and flags, from its own help.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xtask::process;

/// What the help says of a flag that is a promise. The rest is prose, which may change.
const PROMISES: [&str; 3] = ["[default: ", "[possible values: ", "[aliases: "];

/// One line for each command's usage, and one for each of its arguments and flags.
pub(super) fn listing(program: &Path) -> Result<String> {
    let (mut lines, mut commands) = (Vec::new(), vec![Vec::new()]);
    while let Some(words) = commands.pop() {
        let help = parse(&process::read(Command::new(program).args(&words).arg("-h"))?);
        let name = ["tickwire".to_owned()].iter().chain(&words).cloned().collect::<Vec<_>>();
        lines.extend(help.items.iter().map(|item| format!("{}: {item}\n", name.join(" "))));
        commands.extend(help.commands.into_iter().map(|word| [&words[..], &[word]].concat()));
    }
    lines.sort();
    Ok(lines.concat())
}

#[derive(Debug, Default)]
struct Help {
    commands: Vec<String>,
    items: Vec<String>,
}

fn parse(text: &str) -> Help {
    let (mut help, mut heading) = (Help::default(), "");
    for line in text.lines() {
        let entry = line.trim_start();
        let indent = line.len() - entry.len();
        let name = entry.split("  ").next().unwrap_or(entry);
        if let Some(usage) = line.strip_prefix("Usage: ") {
            help.items.push(format!("usage {usage}"));
        }
        if indent == 0 {
            heading = line;
        } else if heading == "Commands:" {
            help.commands.extend((name != "help").then(|| name.to_owned()));
        } else if !heading.starts_with("Example") {
            // A deeper line goes on with the flag above it.
            if indent <= 6 && entry.starts_with(['-', '<', '[']) {
                help.items.push(name.to_owned());
            }
            if let Some(item) = help.items.last_mut() {
                item.extend(promises(entry).map(|promise| format!(" {promise}")));
            }
        }
    }
    help
}

fn promises(entry: &str) -> impl Iterator<Item = &str> {
    PROMISES.iter().filter_map(|start| entry[entry.find(start)?..].split_inclusive(']').next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_defaults_and_values_are_kept_and_prose_is_not() {
        let help = parse(
            "Does things\n\nUsage: tickwire plan [OPTIONS] <FILE>\n\nCommands:\n  \
             render  Writes files\n  help    Prints help\n\nArguments:\n  <FILE>  The plan\n\n\
             Options:\n      --idle <HOW>  Waiting [default: spin] [possible values: spin, yield]\n  \
             -s, --seed <N>\n          The seed [default: 1]\n\nExample:\n  --not-a-flag\n",
        );
        assert_eq!(help.commands, ["render"]);
        let idle = "--idle <HOW> [default: spin] [possible values: spin, yield]";
        let usage = "usage tickwire plan [OPTIONS] <FILE>";
        assert_eq!(help.items, [usage, "<FILE>", idle, "-s, --seed <N> [default: 1]"]);
    }
}
