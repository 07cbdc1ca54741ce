//! `doctor` on sysfs trees from other projects' test data.

use std::path::Path;
use std::process::Command;

use tickwire_fabric::Check;
use tickwire_fabric::Status::{self, Fail, Pass, Unknown, Warn};
use tickwire_fabric::doctor::Doctor;

use crate::find;

fn examine(doctor: Doctor, name: &str) -> Vec<Check> {
    let samples = std::env::var_os("TICKWIRE_SAMPLES").expect("TICKWIRE_SAMPLES is not set");
    let archive = Path::new(&samples).join(format!("sysfs/{name}.tar.gz"));
    let root = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    assert!(tar.arg("-xzf").arg(archive).arg("-C").arg(root.path()).status().unwrap().success());
    doctor.root(root.path()).run().unwrap()
}

fn alarms(checks: &[Check]) -> Vec<(&str, &str, Status)> {
    let alarms = checks.iter().filter(|check| check.status >= Warn);
    alarms.map(|it| (it.name, it.device.as_deref().unwrap_or(""), it.status)).collect()
}

#[test]
#[ignore = "needs the sysfs trees under TICKWIRE_SAMPLES"]
fn a_real_fdr_host_raises_no_alarm() {
    let checks = examine(Doctor::new().cores([9]), "hwloc-mlx4-fdr");
    assert_eq!(alarms(&checks), []);
    for name in ["state", "width", "rate", "subnet_manager", "pkeys", "gids", "ipoib", "counters"] {
        assert_eq!(find(&checks, name, Some("mlx4_0/1")).status, Pass, "{name}");
    }
    assert_eq!(find(&checks, "pkeys", Some("mlx4_0/1")).found, "0x7fff full at index 0");
    assert_eq!(find(&checks, "state", Some("scif0")).status, Unknown);
    let far = examine(Doctor::new().cores([2]), "hwloc-mlx4-fdr");
    assert_eq!(alarms(&far), [("numa", "mlx4_0", Warn)]);
}

#[test]
#[ignore = "needs the sysfs trees under TICKWIRE_SAMPLES"]
fn unreadable_counters_are_unknown_and_a_saturated_one_is_named() {
    let checks = examine(Doctor::new(), "node_exporter");
    assert_eq!(alarms(&checks), [("counters", "mlx4_0/1", Warn)]);
    assert!(
        find(&checks, "counters", Some("mlx4_0/1")).found.starts_with("port_xmit_wait is stuck")
    );
    assert_eq!(find(&checks, "counters", Some("i40iw0/1")).status, Unknown);
    assert_eq!(find(&checks, "width", Some("i40iw0/1")).status, Pass);
}

#[test]
#[ignore = "needs the sysfs trees under TICKWIRE_SAMPLES"]
fn an_active_link_at_1x_is_the_only_alarm() {
    let checks = examine(Doctor::new(), "procfs");
    assert_eq!(alarms(&checks), [("width", "mlx5_0/1", Fail)]);
    assert_eq!(find(&checks, "state", Some("mlx5_0/1")).status, Pass);
    assert!(find(&checks, "counters", Some("mlx5_0/1")).found.contains("roce_adp_retrans is"));
}
