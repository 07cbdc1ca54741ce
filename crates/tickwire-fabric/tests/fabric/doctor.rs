//! `doctor` on a made-up host that is healthy, and then has one thing wrong at a time.

use std::fs;
use std::time::Duration;

use tempfile::TempDir;
use tickwire_fabric::Status::{self, Fail, Pass, Unknown, Warn};
use tickwire_fabric::doctor::Doctor;
use tickwire_fabric::{Check, Error};

use crate::{PLAN, find};

/// The host `algo` of the stored plan. `CARD` and `PORT` stand for their folders.
const HEALTHY: &[(&str, &str)] = &[
    ("CARD/fw_ver", "20.39.1002"),
    ("CARD/board_id", "MT_0000000223"),
    ("CARD/device/numa_node", "1"),
    // As on a real host of four nodes, where this file names every core.
    ("CARD/device/local_cpulist", "0-7"),
    ("sys/devices/system/node/node0/cpulist", "0-3"),
    ("sys/devices/system/node/node1/cpulist", "4-7"),
    ("sys/devices/system/node/node0/hugepages/hugepages-2048kB/free_hugepages", "30"),
    (FREE_ON_NODE_1, "30"),
    ("sys/class/misc/rdma_cm/abi_version", "4"),
    ("sys/devices/system/cpu/cpuidle/current_driver", "intel_idle"),
    ("C6/name", "C6"),
    ("C6/latency", "133"),
    ("C6/disable", "1"),
    ("C6/usage", "9000"),
    ("sys/devices/system/cpu/cpu6/cpuidle/state1/latency", "2"),
    ("CARD/device/msi_irqs/90", "msix"),
    ("CARD/device/current_link_width", "16"),
    ("CARD/device/max_link_width", "16"),
    ("CARD/device/current_link_speed", "16.0 GT/s PCIe"),
    ("CARD/device/max_link_speed", "16.0 GT/s PCIe"),
    ("CARD/device/sriov_numvfs", "0"),
    ("PORT/state", "4: ACTIVE"),
    ("PORT/phys_state", "5: LinkUp"),
    ("PORT/link_layer", "InfiniBand"),
    ("PORT/rate", "100 Gb/sec (4X EDR)"),
    ("PORT/lid", "0x7"),
    ("PORT/sm_lid", "0x1"),
    ("PORT/pkeys/0", "0x7fff"),
    ("PORT/pkeys/1", "0x0000"),
    ("PORT/pkeys/2", "0x0345"),
    ("PORT/pkeys/10", "0x0020"),
    ("PORT/gids/0", "fe80:0000:0000:0000:0002:c903:0000:0d01"),
    ("PORT/counters/symbol_error", "0"),
    ("PORT/counters/port_xmit_wait", "812"),
    (
        "sys/class/net/ib0.8345/address",
        "00:00:10:87:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:0d:01",
    ),
    ("sys/class/net/ib0.8345/pkey", "0x8345"),
    ("sys/class/net/ib0.8345/mode", "datagram"),
    ("sys/class/net/ib0.8345/mtu", "2044"),
    ("sys/class/net/ib0.8345/operstate", "up"),
    ("sys/devices/system/cpu/online", "0-7"),
    ("sys/devices/system/cpu/isolated", "6"),
    ("sys/devices/system/cpu/nohz_full", "6"),
    ("sys/devices/system/cpu/cpu6/cpufreq/scaling_governor", "performance"),
    ("sys/devices/system/clocksource/clocksource0/current_clocksource", "tsc"),
    ("proc/irq/90/smp_affinity_list", "4-5"),
    ("proc/meminfo", "HugePages_Total: 64\nHugePages_Free: 60\nHugepagesize: 2048 kB"),
    ("proc/self/limits", "Max locked memory   unlimited   unlimited   bytes"),
];

const FREE_ON_NODE_1: &str =
    "sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages";
const C6: &str = "sys/devices/system/cpu/cpu6/cpuidle/state3";

/// What makes the healthy host's port a RoCE one, on `eth2`.
const ROCE: [(&str, &str); 7] = [
    ("PORT/link_layer", "Ethernet"),
    ("PORT/rate", "25 Gb/sec (1X EDR)"),
    ("PORT/lid", "0x0"),
    ("PORT/sm_lid", "0x0"),
    ("PORT/gids/3", "0000:0000:0000:0000:0000:ffff:c000:0201"),
    ("PORT/gid_attrs/types/3", "RoCE v2"),
    ("CARD/device/net/eth2/dev_port", "0"),
];

fn host(changes: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in HEALTHY.iter().chain(changes) {
        let file =
            file.replace("PORT", "CARD/ports/1").replace("CARD", "sys/class/infiniband/mlx5_0");
        let path = root.path().join(file.replace("C6", C6));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    root
}

fn examine(doctor: Doctor, changes: &[(&str, &str)]) -> Vec<Check> {
    let checks = doctor.root(host(changes).path()).run().unwrap();
    assert!(
        checks.iter().all(|check| (check.status == Pass) == check.advice.is_empty()),
        "{checks:#?}"
    );
    checks
}

fn planned() -> Doctor {
    Doctor::new().plan(PLAN.parse().unwrap())
}

/// The checks that did not pass, but for the MTU and the lanes, which no copy shows.
fn findings(checks: &[Check]) -> Vec<(&str, Status)> {
    let found = checks
        .iter()
        .filter(|check| check.status != Pass && !["mtu", "lanes"].contains(&check.name));
    found.map(|check| (check.name, check.status)).collect()
}

#[test]
fn a_healthy_host_passes_with_and_without_its_plan() {
    assert_eq!(findings(&examine(Doctor::new(), &[])), []);
    let checks = examine(planned(), &[]);
    assert_eq!(findings(&checks), []);
    assert_eq!(find(&checks, "plan", None).found, "mlx5_0/1 is algo");
    assert_eq!(find(&checks, "mtu", Some("mlx5_0/1")).status, Unknown);
    let table = "0x7fff limited at index 0, 0x0345 limited at index 2, 0x0020 limited at index 10";
    assert_eq!(find(&checks, "pkeys", Some("mlx5_0/1")).found, table);
}

#[test]
fn each_fault_is_found_by_its_own_check_and_no_other() {
    let cpu = |file| format!("sys/devices/system/cpu/{file}");
    for (file, text, name, status, words) in [
        ("PORT/state", "1: DOWN", "state", Fail, "DOWN"),
        ("PORT/state", "2: INIT", "state", Fail, "INIT"),
        ("PORT/rate", "100 Gb/sec (1X NDR)", "width", Fail, "fallen to 1X"),
        ("PORT/rate", "56 Gb/sec (4X FDR)", "rate", Fail, "the plan has 100"),
        ("PORT/rate", "200 Gb/sec (4X HDR)", "rate", Warn, "the plan has 100"),
        ("PORT/sm_lid", "0x0", "subnet_manager", Fail, "LID 0x0"),
        ("PORT/pkeys/10", "0x0000", "pkeys", Fail, "0x0020 limited is missing"),
        ("PORT/pkeys/10", "0x8020", "pkeys", Fail, "0x0020 full is planned as limited"),
        ("PORT/pkeys/1", "0x8099", "pkeys", Fail, "0x0099 full is not in the plan"),
        ("PORT/pkeys/0", "0xffff", "pkeys", Fail, "0x7fff full is planned as limited"),
        ("PORT/counters/symbol_error", "3", "counters", Warn, "symbol_error is 3"),
        ("PORT/counters/symbol_error", "N/A (no PMA)", "counters", Unknown, "cannot be read"),
        (
            "PORT/counters/local_link_integrity_errors",
            "15",
            "counters",
            Warn,
            "stuck at its maximum",
        ),
        ("CARD/device/numa_node", "0", "numa", Warn, "cores 6 are not"),
        ("sys/devices/system/node/node1/cpulist", "?", "numa", Unknown, "node1/cpulist"),
        (FREE_ON_NODE_1, "0", "huge_pages", Warn, "none on the card's node, 1"),
        ("C6/disable", "0", "c_states", Warn, "C6 takes 133 us to wake on cores 6"),
        ("CARD/device/current_link_width", "8", "pcie", Warn, "x8"),
        ("CARD/device/current_link_speed", "8.0 GT/s PCIe", "pcie", Warn, "at 8 GT/s"),
        ("CARD/device/sriov_numvfs", "4", "sriov", Warn, "4 virtual functions"),
        ("proc/irq/90/effective_affinity_list", "6", "interrupts", Warn, "go to cores 6: 90"),
        ("proc/self/limits", "Max locked memory 65536 65536 bytes", "memlock", Fail, "64 KiB"),
        ("proc/self/limits", "Max locked memory 8388608 8388608", "memlock", Fail, "8192 KiB"),
        ("proc/self/limits", "Max locked memory 67108864 67108864", "memlock", Warn, "65536 KiB"),
        (
            "proc/meminfo",
            "HugePages_Total: 8\nHugePages_Free: 0\nHugepagesize: 2048",
            "huge_pages",
            Warn,
            "0 of 8",
        ),
        (&cpu("nohz_full"), "(null)", "isolation", Warn, "timer ticks"),
        (&cpu("online"), "0-3", "isolation", Fail, "not online"),
        (
            &cpu("cpu6/cpufreq/scaling_governor"),
            "powersave",
            "governor",
            Warn,
            "powersave on cores 6",
        ),
        (
            "sys/devices/system/clocksource/clocksource0/current_clocksource",
            "hpet",
            "clock_source",
            Warn,
            "hpet",
        ),
        ("sys/class/net/ib0.8345/operstate", "down", "ipoib", Fail, "none is up in marketdata"),
        ("sys/class/net/ib0.8345/mtu", "1020", "ipoib", Warn, "MTU 1020"),
    ] {
        let checks = examine(planned(), &[(file, text)]);
        assert_eq!(findings(&checks), [(name, status)], "{file} = {text}");
        let found = &checks.iter().find(|check| check.name == name).unwrap().found;
        assert!(found.contains(words), "{file}: {found}");
    }
}

#[test]
fn nothing_passes_on_files_that_cannot_be_read() {
    for garbage in ["", "\u{0}\u{1}", "-99999999999999999999999999999999999999999: X"] {
        // Free text cannot be told from garbage.
        let is_free = |file: &str| ["fw_ver", "board_id"].iter().any(|end| file.ends_with(end));
        let spoilt =
            HEALTHY.iter().map(|&(file, _)| (file, if is_free(file) { "" } else { garbage }));
        let checks = examine(planned(), &spoilt.collect::<Vec<_>>());
        assert!(
            checks.len() >= 20 && checks.iter().all(|check| check.status != Pass),
            "{checks:#?}"
        );
    }
}

#[test]
fn a_swapped_card_is_not_in_the_plan() {
    let checks = examine(planned(), &[("PORT/gids/0", "fe80::2:c903:0:9999")]);
    let check = find(&checks, "plan", None);
    assert!(check.status == Fail && check.found.contains("0x0002c90300009999"), "{check:?}");
}

#[test]
fn a_split_hdr_port_and_a_25_gigabit_roce_port_are_not_narrow() {
    assert_eq!(findings(&examine(planned(), &[("PORT/rate", "100 Gb/sec (2X HDR)")])), []);
    let mut roce = ROCE.to_vec();
    let not_in_a_copy = ["pfc", "ets", "dcbx", "pauses", "ecn"].map(|name| (name, Unknown));
    assert_eq!(findings(&examine(Doctor::new(), &roce)), not_in_a_copy);
    roce.push(("PORT/gid_attrs/types/3", "IB/RoCE v1"));
    assert_eq!(findings(&examine(Doctor::new(), &roce))[0], ("gid_type", Fail));
}

#[test]
fn ecn_is_read_from_the_settings_or_else_from_the_counters() {
    let ecn = |doctor: Doctor, files: &[(&str, &str)]| {
        find(&examine(doctor, &[&ROCE, files].concat()), "ecn", Some("mlx5_0/1")).status
    };
    for (ignored, handled, status) in [("0", "0", Unknown), ("0", "7", Pass), ("3", "7", Warn)] {
        let counters = [
            ("PORT/hw_counters/rp_cnp_ignored", ignored),
            ("PORT/hw_counters/rp_cnp_handled", handled),
        ];
        assert_eq!(ecn(Doctor::new(), &counters), status);
    }
    // Only priority 3 is on at both the notification point and the reaction point.
    let flags = (0..8).flat_map(|priority| {
        let file = |side| format!("sys/class/net/eth2/ecn/{side}/enable/{priority}");
        [(file("roce_np"), "1"), (file("roce_rp"), if priority == 3 { "1" } else { "0" })]
    });
    let flags: Vec<_> = flags.collect();
    let flags: Vec<_> = flags.iter().map(|(file, flag)| (file.as_str(), *flag)).collect();
    assert_eq!([3, 2].map(|sl| ecn(Doctor::new().service_level(sl), &flags)), [Pass, Warn]);
}

#[test]
fn a_bonds_second_port_is_checked_as_its_first_is() {
    let bond = [
        ("sys/class/net/bond0/bonding/slaves", "eth3 eth2"),
        ("sys/class/net/eth2/operstate", "up"),
        ("sys/class/net/eth2/speed", "25000"),
        ("sys/class/net/eth3/operstate", "up"),
        ("sys/class/net/eth3/speed", "25000"),
    ];
    for (file, text, status, words) in [
        ("sys/class/net/eth3/speed", "25000", Pass, "eth3 at 25000"),
        ("sys/class/net/eth3/speed", "10000", Warn, "eth3 at 10000"),
        ("sys/class/net/eth3/operstate", "down", Warn, "eth3 down"),
        ("sys/class/net/bond0/bonding/slaves", "eth2", Warn, "bond0 has eth2 at 25000 Mb/s"),
    ] {
        let checks = examine(Doctor::new(), &[&ROCE[..], &bond, &[(file, text)]].concat());
        let check = find(&checks, "bond", Some("mlx5_0/1"));
        assert!(check.status == status && check.found.contains(words), "{check:?}");
    }
    let checks = examine(Doctor::new(), &[&ROCE[..], &bond].concat());
    assert_eq!(find(&checks, "pfc", Some("mlx5_0/1 eth3")).status, Unknown);
}

#[test]
fn a_missing_rdma_ucm_fails_unless_the_plan_gives_the_host_no_feed() {
    let root = host(&[]);
    fs::remove_dir_all(root.path().join("sys/class/misc/rdma_cm")).unwrap();
    let no_feed = PLAN.replace("groups = [\"239.1.1.1\"]", "").parse().unwrap();
    for (doctor, status) in
        [(Doctor::new(), Fail), (planned(), Fail), (Doctor::new().plan(no_feed), Warn)]
    {
        assert_eq!(findings(&doctor.root(root.path()).run().unwrap()), [("rdma_cm", status)]);
    }
}

#[test]
fn the_partition_of_the_orders_address_needs_an_interface_too() {
    let plan = format!("{PLAN}addresses = {{ primary = \"198.51.100.1\" }}").parse().unwrap();
    let checks = examine(Doctor::new().plan(plan), &[]);
    assert_eq!(findings(&checks), [("ipoib", Warn)]);
    assert!(find(&checks, "ipoib", Some("mlx5_0/1")).found.contains("none is up in orders"));
}

#[test]
fn a_deep_state_that_no_core_enters_during_a_watch_passes() {
    let doctor = Doctor::new().watch(Duration::ZERO);
    assert_eq!(findings(&examine(doctor, &[("C6/disable", "0")])), []);
}

#[test]
fn an_unused_port_fails_unless_the_plan_or_the_caller_leaves_it_out() {
    let spare = [("CARD/ports/2/state", "1: DOWN"), ("CARD/ports/2/counters/link_downed", "0")];
    assert_eq!(findings(&examine(Doctor::new(), &spare)), [("state", Fail)]);
    assert_eq!(findings(&examine(planned(), &spare)), [("state", Warn)]);
    assert_eq!(findings(&examine(Doctor::new().device("mlx5_0/1"), &spare)), []);
    assert_eq!(findings(&examine(Doctor::new().device("mlx5_9"), &spare)), [("devices", Fail)]);
}

#[test]
fn firmware_is_compared_only_within_a_board() {
    let second = |board| {
        let files = [("fw_ver", "20.1.1"), ("board_id", board)];
        let files = files.map(|(file, text)| (format!("sys/class/infiniband/mlx5_1/{file}"), text));
        let checks = examine(Doctor::new(), &files.each_ref().map(|(file, text)| (&**file, *text)));
        find(&checks, "firmware", Some("mlx5_0")).status
    };
    assert_eq!([second("MT_0000000223"), second("MT_0000000010")], [Warn, Pass]);
}

#[test]
fn an_empty_root_is_an_error_and_a_host_with_no_card_fails() {
    let root = tempfile::tempdir().unwrap();
    assert!(matches!(Doctor::new().root(root.path()).run(), Err(Error::Option(_))));
    fs::create_dir(root.path().join("sys")).unwrap();
    let checks = Doctor::new().root(root.path()).run().unwrap();
    assert_eq!(find(&checks, "devices", None).status, Fail);
}

#[test]
fn watching_judges_what_grows() {
    let port = "sys/class/infiniband/mlx5_0/ports/1";
    grows(&format!("{port}/counters/symbol_error"), "counters", Fail, "symbol_error grew by");
    grows(
        &format!("{port}/hw_counters/roce_adp_retrans"),
        "counters",
        Warn,
        "roce_adp_retrans grew",
    );
    grows(&format!("{C6}/usage"), "c_states", Warn, "C6 takes");
}

fn grows(file: &str, name: &str, status: Status, words: &str) {
    let root = host(&[("C6/disable", "0"), ("PORT/hw_counters/roce_adp_retrans", "0")]);
    let counter = root.path().join(file);
    let doctor = Doctor::new().root(root.path()).watch(Duration::from_millis(100));
    let counters = || doctor.run().unwrap().into_iter().find(|it| it.name == name).unwrap();
    assert_eq!(counters().status, Pass);
    std::thread::scope(|scope| {
        // On a busy host the writer below may miss a whole interval.
        let watcher = scope.spawn(|| (0..100).map(|_| counters()).find(|it| it.status == status));
        for errors in (1..).take_while(|_| !watcher.is_finished()) {
            fs::write(counter.with_extension("new"), format!("{errors}\n")).unwrap();
            fs::rename(counter.with_extension("new"), &counter).unwrap();
            std::thread::park_timeout(Duration::from_millis(10));
        }
        assert!(watcher.join().unwrap().unwrap().found.starts_with(words));
    });
}
