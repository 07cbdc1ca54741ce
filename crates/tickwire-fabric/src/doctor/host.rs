//! The checks of the host itself: memory, cores and the clock.

use std::collections::{BTreeMap, BTreeSet};

use super::tree::{Node, show_cores};
use crate::check::{Reading, commas, fail, pass, unknown, warn};

const CPU: &str = "sys/devices/system/cpu";
const MIB: u64 = 1 << 20;
/// The capability that lifts the memlock limit.
const CAP_IPC_LOCK: u32 = 14;

/// The cores that will spin: those that the caller named, or else the isolated ones.
pub(super) struct Cores(BTreeSet<usize>);

impl Cores {
    pub(super) fn new(root: &Node, named: &BTreeSet<usize>) -> Self {
        let isolated = || root.at(CPU).at("isolated").cores().unwrap_or_default();
        Self(if named.is_empty() { isolated() } else { named.clone() })
    }

    pub(super) fn chosen(&self) -> Reading<&BTreeSet<usize>> {
        let none =
            || unknown("no core is named or isolated", "name those that will spin with --cores");
        Some(&self.0).filter(|cores| !cores.is_empty()).ok_or_else(none)
    }
}

/// The first word after `label`, on the line that starts with it.
fn value<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()
}

pub(super) fn memlock(root: &Node) -> Reading {
    let limit =
        root.at("proc/self/limits").parse(|text| match value(text, "Max locked memory")? {
            "unlimited" => Some(None),
            bytes => bytes.parse::<u64>().ok().map(Some),
        })?;
    let Some(bytes) = limit else { return Ok(pass("unlimited")) };
    let found = format!("{} KiB for this process", bytes / 1024);
    let advice = "set `memlock unlimited` in /etc/security/limits.conf, or LimitMEMLOCK=infinity \
                  in the service";
    let status = root.at("proc/self/status");
    let capabilities = status.parse(|text| u64::from_str_radix(value(text, "CapEff:")?, 16).ok());
    Ok(match bytes / MIB {
        256.. => pass(found),
        _ if capabilities.is_ok_and(|bits| bits >> CAP_IPC_LOCK & 1 == 1) => warn(
            format!("{found}, which does not bind it because it is privileged"),
            format!("run doctor as the user that trades, or {advice}"),
        ),
        8.. => warn(found, advice),
        _ => fail(found, advice),
    })
}

pub(super) fn huge_pages(root: &Node) -> Reading {
    let [total, free, size] = root.at("proc/meminfo").parse(|text| {
        let number = |label| value(text, label)?.parse::<u64>().ok();
        Some([number("HugePages_Total:")?, number("HugePages_Free:")?, number("Hugepagesize:")?])
    })?;
    let found = format!("{free} of {total} pages of {size} KiB are free");
    Ok(match free {
        0 => warn(
            found,
            "reserve some with `sysctl vm.nr_hugepages=128`: rings then miss the TLB less",
        ),
        _ => pass(found),
    })
}

pub(super) fn isolation(root: &Node, cores: &Cores) -> Reading {
    let cpu = root.at(CPU);
    if let Ok(online) = cpu.at("online").cores()
        && !cores.0.is_subset(&online)
    {
        let (absent, online) = (show_cores(cores.0.difference(&online)), show_cores(&online));
        return Ok(fail(format!("cores {absent} are not online"), format!("choose from {online}")));
    }
    let isolated = cpu.at("isolated").cores()?;
    let advice = "boot with isolcpus=, nohz_full= and rcu_nocbs= set to the cores that will spin";
    let Ok(chosen) = cores.chosen() else { return Ok(warn("no core is isolated", advice)) };
    let tickless = cpu.at("nohz_full").cores().unwrap_or_default();
    let outside = |set| Some(show_cores(chosen.difference(set))).filter(|list| !list.is_empty());
    Ok(match (outside(&isolated), outside(&tickless)) {
        (Some(shared), _) => warn(format!("cores {shared} are not isolated"), advice),
        (_, Some(ticking)) => {
            warn(format!("cores {ticking} are isolated, but get timer ticks"), advice)
        }
        _ => pass(format!("cores {} are isolated and tickless", show_cores(chosen))),
    })
}

pub(super) fn governor(root: &Node, cores: &Cores) -> Reading {
    let cpu = root.at(CPU);
    let cores = cores.chosen().cloned().or_else(|_| cpu.at("online").cores())?;
    let mut governors: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for core in cores {
        let name = cpu.at(format!("cpu{core}/cpufreq/scaling_governor")).word()?;
        governors.entry(name).or_default().push(core);
    }
    let found =
        commas(governors.iter().map(|(name, it)| format!("{name} on cores {}", show_cores(it))));
    Ok(match governors.keys().all(|name| name == "performance") {
        true if governors.is_empty() => unknown("no core is online", "name some with --cores"),
        true => pass(found),
        false => warn(found, "run `cpupower frequency-set --governor performance`"),
    })
}

pub(super) fn clock_source(root: &Node) -> Reading {
    let source =
        root.at("sys/devices/system/clocksource/clocksource0/current_clocksource").word()?;
    Ok(match source.as_str() {
        "tsc" | "arch_sys_counter" => pass(source),
        _ => {
            warn(source, "timestamps are slower without the TSC: see why in `dmesg | grep -i tsc`")
        }
    })
}
