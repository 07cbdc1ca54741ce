//! What an acceptance test notes about its own host: versions, and CPU time.

use super::report::Versions;
use crate::doctor::tree::Node;

pub(super) fn versions() -> Versions {
    versions_under(&Node::new("/"))
}

fn versions_under(root: &Node) -> Versions {
    let mut versions = Versions::from([("tickwire".into(), env!("CARGO_PKG_VERSION").into())]);
    let kernel = root.at("proc/sys/kernel/osrelease").word().ok();
    versions.extend(kernel.map(|release| ("kernel".into(), release)));
    let class = root.at("sys/class/infiniband");
    for name in class.names().unwrap_or_default() {
        let card = class.at(&name);
        let firmware = card.at("fw_ver").word().unwrap_or("none".into());
        let board = card.at("board_id").word().map(|it| format!(" on {it}")).unwrap_or_default();
        versions.insert(format!("{name} firmware"), firmware + &board);
        // A driver that ships with the kernel has no version of its own.
        let driver = card.at("device/driver").target().map(|driver| {
            let version = root.at("sys/module").at(&driver).at("version").word();
            format!("{driver} {}", version.unwrap_or("of the kernel".into()))
        });
        versions.insert(format!("{name} driver"), driver.unwrap_or("software".into()));
    }
    versions
}

/// The seconds that this thread has run in user space, and in the kernel.
pub(super) fn cpu_time() -> Option<[f64; 2]> {
    let stat = std::fs::read_to_string("/proc/thread-self/stat").ok()?;
    // The thread's name, in brackets, may hold spaces. `utime` is the 12th field after it.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let ticks = rustix::param::clock_ticks_per_second() as f64;
    let mut next = || Some(fields.next()?.parse::<f64>().ok()? / ticks);
    Some([next()?, next()?])
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_cards_firmware_and_driver_are_noted() {
        let root = tempfile::tempdir().unwrap();
        let card = root.path().join("sys/class/infiniband/mlx5_0");
        let module = root.path().join("sys/module/mlx5_core");
        for folder in [&card.join("device"), &module] {
            fs::create_dir_all(folder).unwrap();
        }
        fs::write(card.join("fw_ver"), "20.1\n").unwrap();
        fs::write(card.join("board_id"), "MT_1\n").unwrap();
        fs::write(module.join("version"), "24.04\n").unwrap();
        std::os::unix::fs::symlink("../drivers/mlx5_core", card.join("device/driver")).unwrap();
        let versions = versions_under(&Node::new(root.path()));
        assert_eq!(versions["mlx5_0 firmware"], "20.1 on MT_1");
        assert_eq!(versions["mlx5_0 driver"], "mlx5_core 24.04");
    }
}
