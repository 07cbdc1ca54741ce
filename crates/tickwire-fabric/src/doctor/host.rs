//! The checks of the host itself: memory, cores, the clock and rdma_cm.

use std::collections::{BTreeMap, BTreeSet};

use super::tree::{Node, show_cores};
use crate::check::{Reading, Status, Verdict, commas, fail, pass, unknown, warn};

const CPU: &str = "sys/devices/system/cpu";
const MIB: u64 = 1 << 20;
/// Below this limit a subscriber makes its ring smaller than the default, and so drops a burst sooner.
const LEAST_MEMLOCK_MIB: u64 = 42;
/// The longest wake-up that counts as shallow. C1 and C1E are within it, and C6 takes over 100 µs.
const SHALLOW_EXIT_US: u64 = 10;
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
        LEAST_MEMLOCK_MIB.. => warn(found, advice),
        _ => fail(
            format!("{found}, and a subscriber's full ring needs {LEAST_MEMLOCK_MIB} MiB"),
            advice,
        ),
    })
}

/// Rings are placed on their card's NUMA node, so each of `nodes` needs free pages of its own.
pub(super) fn huge_pages(root: &Node, nodes: &BTreeSet<u32>) -> Reading {
    let [total, free, size] = root.at("proc/meminfo").parse(|text| {
        let number = |label| value(text, label)?.parse::<u64>().ok();
        Some([number("HugePages_Total:")?, number("HugePages_Free:")?, number("Hugepagesize:")?])
    })?;
    let found = format!("{free} of {total} pages of {size} KiB are free");
    let advice = "reserve some with `sysctl vm.nr_hugepages=128`: rings then miss the TLB less";
    if free == 0 {
        return Ok(warn(found, advice));
    }
    for node in nodes {
        let pool = format!("sys/devices/system/node/node{node}/hugepages/hugepages-{size}kB");
        if root.at(&pool).at("free_hugepages").number::<u64>()? == 0 {
            let advice = format!("reserve some in /{pool}/nr_hugepages");
            return Ok(warn(format!("{found}, but none on the card's node, {node}"), advice));
        }
    }
    Ok(pass(found))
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

/// The deep idle states that are enabled on the cores that will spin.
pub(super) struct DeepStates {
    /// The cores by each state's name and exit latency in microseconds.
    cores: BTreeMap<(String, u64), Vec<usize>>,
    /// How often the cores have entered them.
    entries: u64,
}

pub(super) fn deep_states(root: &Node, cores: &Cores) -> Reading<DeepStates> {
    let cpu = root.at(CPU);
    let mut deep = DeepStates { cores: BTreeMap::new(), entries: 0 };
    if cpu.at("cpuidle/current_driver").word()? == "none" {
        return Ok(deep);
    }
    for core in cores.chosen().cloned().or_else(|_| cpu.at("online").cores())? {
        let folder = cpu.at(format!("cpu{core}/cpuidle"));
        for name in folder.names()?.iter().filter(|name| name.starts_with("state")) {
            let state = folder.at(name);
            let exit_us: u64 = state.at("latency").number()?;
            if exit_us > SHALLOW_EXIT_US && state.at("disable").number::<u8>()? == 0 {
                deep.cores.entry((state.at("name").word()?, exit_us)).or_default().push(core);
                deep.entries = deep.entries.wrapping_add(state.at("usage").number()?);
            }
        }
    }
    Ok(deep)
}

/// A program such as tuned can hold cores out of an enabled state, which only watching shows.
pub(super) fn c_states(root: &Node, cores: &Cores, before: Option<&DeepStates>) -> Reading {
    let now = deep_states(root, cores)?;
    let found = commas(now.cores.iter().map(|((name, exit_us), cores)| {
        format!("{name} takes {exit_us} us to wake on cores {}", show_cores(cores))
    }));
    Ok(match before {
        _ if now.cores.is_empty() => pass("no deep idle state is enabled"),
        Some(before) if before.entries == now.entries => {
            pass(format!("{found}, but no core entered one"))
        }
        _ => warn(
            found,
            format!(
                "run `cpupower idle-set --disable-by-latency {}`; if tuned holds the cores awake, \
                 doctor --watch sees that",
                SHALLOW_EXIT_US + 1
            ),
        ),
    })
}

/// Feeds join their groups through rdma_cm. A container can have the module and lack its device.
pub(super) fn rdma_cm(root: &Node, is_live: bool, is_needed: bool) -> Reading {
    let status = if is_needed { Status::Fail } else { Status::Warn };
    let missing =
        |found, advice| Verdict::new(status, format!("{found}, so no group can be joined"), advice);
    Ok(if !root.at("sys/class/misc").names()?.iter().any(|name| name == "rdma_cm") {
        missing("rdma_ucm is not loaded", "run `modprobe rdma_ucm`, and list it in modules-load.d")
    } else if is_live && !root.at("dev/infiniband/rdma_cm").exists() {
        missing("there is no /dev/infiniband/rdma_cm", "pass that device into the container")
    } else {
        pass(format!(
            "ABI version {}",
            root.at("sys/class/misc/rdma_cm/abi_version").number::<u8>()?
        ))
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
