//! Asks a live subnet through the programs of `infiniband-diags`, and reads their answers.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};

use super::model::Arbitration;
use crate::check::{Reading, unknown};
use crate::pkeys;

/// One cabled port, as `ibnetdiscover -p` lists it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Port {
    pub(super) is_switch: bool,
    pub(super) lid: u16,
    pub(super) number: u8,
    pub(super) guid: u64,
    pub(super) description: String,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Manager {
    pub(super) guid: u64,
    pub(super) priority: u8,
    pub(super) is_master: bool,
}

/// The local port to ask through, as the programs' own options.
pub(super) struct Diags(pub(super) Vec<String>);

impl Diags {
    /// Each program gives up by itself when the subnet does not answer in 1 s, after its retries.
    fn ask(&self, program: &str, arguments: &[&str]) -> Reading<String> {
        let run = |path: &Path| {
            let mut command = Command::new(path);
            command.args(&self.0).args(["-t", "1000"]).args(arguments).stdin(Stdio::null()).output()
        };
        // An ordinary user's PATH has no sbin.
        let output = run(Path::new(program)).or_else(|error: io::Error| match error.kind() {
            ErrorKind::NotFound => run(&Path::new("/usr/sbin").join(program)),
            _ => Err(error),
        });
        let output = output.map_err(|error| {
            unknown(format!("cannot run {program}: {error}"), "install infiniband-diags")
        })?;
        if !output.status.success() {
            let said = [output.stdout, output.stderr].concat();
            let said = String::from_utf8_lossy(&said);
            let said = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no message");
            return Err(unknown(
                format!("`{program} {}` failed: {}", arguments.join(" "), said.trim()),
                "run this as root on a manager's host, whose InfiniBand port must be up",
            ));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn read<T>(
        &self,
        program: &str,
        arguments: &[&str],
        parse: fn(&str) -> Option<T>,
    ) -> Reading<T> {
        parse(&self.ask(program, arguments)?).ok_or_else(|| {
            let command = format!("{program} {}", arguments.join(" "));
            unknown(format!("cannot read the answer of `{command}`"), "run it, and compare by eye")
        })
    }

    fn query<T>(&self, what: &str, port: &Port, parse: fn(&str) -> Option<T>) -> Reading<T> {
        let (lid, number) = (port.lid.to_string(), port.number.to_string());
        self.read("smpquery", &[what, &lid, &number], parse)
    }

    pub(super) fn ports(&self) -> Reading<Vec<Port>> {
        self.read("ibnetdiscover", &["-p"], |text| {
            Some(text.lines().filter_map(port).collect()).filter(|ports: &Vec<_>| !ports.is_empty())
        })
    }

    pub(super) fn pkeys(&self, port: &Port) -> Reading<BTreeSet<u16>> {
        self.query("pkeys", port, pkey_table)
    }

    /// A host has one table. A switch port has one for each port that packets come in by.
    pub(super) fn sl_to_vl(&self, port: &Port) -> Reading<Vec<Vec<u8>>> {
        self.query("sl2vl", port, |text| {
            let rows = text.lines().filter(|line| line.starts_with("ports:")).map(cells);
            rows.collect::<Option<Vec<_>>>().filter(|rows| !rows.is_empty())
        })
    }

    /// The high table and the low one.
    pub(super) fn arbitration(&self, port: &Port) -> Reading<(Arbitration, Arbitration)> {
        self.query("vlarb", port, |text| {
            let (low, high) = text.split_once("# High priority")?;
            Some((weights(high)?, weights(low)?))
        })
    }

    /// The subnet manager at a LID, if the port says that it has one.
    pub(super) fn manager(&self, lid: u16) -> Reading<Option<Manager>> {
        let lid = lid.to_string();
        if !self.ask("smpquery", &["portinfo", &lid])?.lines().any(|line| line.trim() == "IsSM") {
            return Ok(None);
        }
        self.read("sminfo", &[&lid], manager).map(Some)
    }

    /// The record of a multicast group, which is empty if the group is not there.
    pub(super) fn group(&self, mgid: &str) -> Reading<String> {
        self.ask("saquery", &["MCMR", "--mgid", mgid])
    }
}

fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let text = text.trim().trim_end_matches(',');
    let hexadecimal = text.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16));
    hexadecimal.unwrap_or_else(|| text.parse()).ok()?.try_into().ok()
}

/// A `name....value` line of a record.
pub(super) fn field(record: &str, name: &str) -> Option<u64> {
    let value = record.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(".."));
    number(value?.trim_start_matches('.'))
}

fn port(line: &str) -> Option<Port> {
    // A cabled port's line ends with the names of both ends, in brackets.
    let (fields, names) = line.split_once(" ( '")?;
    let [kind, lid, port, guid, ..] = fields.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Port {
        is_switch: kind == "SW",
        lid: number(lid)?,
        number: number(port)?,
        guid: number(guid)?,
        description: names.split("' - '").next()?.replace(char::is_control, " "),
    })
}

fn pkey_table(text: &str) -> Option<BTreeSet<u16>> {
    let rows = text.lines().filter_map(|line| line.split_once(':')).map(|(_, row)| row);
    let slots: Vec<u16> =
        rows.flat_map(str::split_whitespace).map(number).collect::<Option<_>>()?;
    (!slots.is_empty()).then(|| slots.into_iter().filter(|&pkey| pkeys::is_used(pkey)).collect())
}

/// The numbers between the bars of a table's row.
fn cells(line: &str) -> Option<Vec<u8>> {
    line.split('|').skip(1).filter(|cell| !cell.trim().is_empty()).map(number).collect()
}

fn weights(table: &str) -> Option<Arbitration> {
    let row = |title| -> Option<Vec<u8>> {
        let lines = table.lines().filter(|line| line.starts_with(title));
        Some(lines.map(cells).collect::<Option<Vec<_>>>()?.concat())
    };
    let mut lanes = Arbitration::new();
    for (lane, weight) in row("VL")?.into_iter().zip(row("WEIGHT")?).filter(|&(_, it)| it > 0) {
        let sum = lanes.entry(lane).or_default();
        *sum = sum.saturating_add(weight);
    }
    Some(lanes)
}

fn manager(text: &str) -> Option<Manager> {
    let after = |word| text.split_whitespace().skip_while(|&it| it != word).nth(1);
    Some(Manager {
        guid: number(after("guid")?)?,
        priority: number(after("priority")?)?,
        is_master: text.contains("SMINFO_MASTER"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cabled_ports_are_listed_whatever_their_names() {
        let line = "CA  10  1 0x0002c90300000061 4x EDR - SW  4  3 0x2 ( 'gw mlx5_0' - 'a ( b' )";
        let description = "gw mlx5_0".to_owned();
        let guid = 0x0002_c903_0000_0061;
        assert_eq!(
            port(line),
            Some(Port { is_switch: false, lid: 10, number: 1, guid, description })
        );
        assert_eq!(port("SW   4  6 0x0002c90200000120 4x SDR      'leaf2'"), None);
    }

    #[test]
    fn an_answer_in_another_form_is_not_an_empty_table() {
        assert_eq!(pkey_table("  0: 0xffff 0x8000 0x0010\n8 pkeys"), Some([0x10, 0xffff].into()));
        assert_eq!(pkey_table(""), None);
        assert_eq!(pkey_table("error: no such port"), None);
        assert_eq!(manager("sminfo: iberror: failed"), None);
    }
}
