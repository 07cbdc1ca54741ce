//! Writes each host's sysfs tree, from which the libraries learn of devices, GIDs and P_Keys.

use std::fs::{self, File};
use std::io;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::setup::{Device, Link, Port, PortState};
use crate::wire;

/// The folder that stands for a host's `/sys`.
pub(crate) fn root(folder: &Path, host: usize) -> PathBuf {
    folder.join(format!("host{host}"))
}

pub(super) fn write_host(root: &Path) -> io::Result<()> {
    put(&root.join("class/infiniband_verbs/abi_version"), "6")?;
    put(&root.join("class/misc/rdma_cm/abi_version"), "4")
}

/// Writes the device that is the host's `number`th, or brings its files up to date.
pub(super) fn write_device(
    root: &Path,
    number: usize,
    device: &Device,
    index: u32,
) -> io::Result<()> {
    let folder = root.join("class/infiniband").join(&device.name);
    put(&folder.join("node_type"), "1: CA")?;
    put(&folder.join("node_guid"), &groups(&device.guid().to_be_bytes()))?;
    put(&folder.join("index"), &index.to_string())?;
    put(&folder.join("board_id"), "MT_0000000010")?;
    put(&folder.join("fw_ver"), "16.35.2000")?;
    put(&folder.join("device/modalias"), "pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00")?;
    for (port, number) in device.ports.iter().zip(1..) {
        write_port(&folder.join(format!("ports/{number}")), port)?;
    }
    // libibverbs takes a folder with another time for another device.
    File::open(&folder)?
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(index.into()))?;

    let verbs = root.join(format!("class/infiniband_verbs/uverbs{number}"));
    put(&verbs.join("abi_version"), "1")?;
    put(&verbs.join("dev"), &format!("{}:{}", wire::MAJOR, wire::FIRST_MINOR as usize + number))?;
    put(&verbs.join("ibdev"), &device.name)
}

pub(super) fn remove_device(root: &Path, number: usize, device: &Device) -> io::Result<()> {
    fs::remove_dir_all(root.join(format!("class/infiniband_verbs/uverbs{number}")))?;
    fs::remove_dir_all(root.join("class/infiniband").join(&device.name))
}

fn write_port(folder: &Path, port: &Port) -> io::Result<()> {
    let is_roce = port.link == Link::Roce;
    let state = match port.state {
        PortState::Down => "1: DOWN",
        PortState::Init => "2: INIT",
        PortState::Active => "4: ACTIVE",
    };
    put(&folder.join("state"), state)?;
    put(&folder.join("link_layer"), if is_roce { "Ethernet" } else { "InfiniBand" })?;
    let ((pkey_count, gid_count), gids) = (port.table_lengths(), port.gids());
    for index in 0..pkey_count {
        put(&folder.join(format!("pkeys/{index}")), &format!("{:#06x}", port.pkey(index)))?;
    }
    for index in 0..usize::from(gid_count) {
        let gid = gids.get(index).unwrap_or(&Ipv6Addr::UNSPECIFIED);
        let kind = if is_roce && index % 2 == 1 { "RoCE v2" } else { "IB/RoCE v1" };
        put(&folder.join(format!("gids/{index}")), &groups(&gid.octets()))?;
        put(&folder.join(format!("gid_attrs/types/{index}")), kind)?;
    }
    Ok(())
}

fn groups(bytes: &[u8]) -> String {
    let groups = bytes.chunks(2).map(|pair| format!("{:02x}{:02x}", pair[0], pair[1]));
    groups.collect::<Vec<_>>().join(":")
}

/// Replaces a file in one step, since a program may be reading it.
fn put(path: &Path, value: &str) -> io::Result<()> {
    let text = format!("{value}\n");
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    let draft = path.with_extension("new");
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(&draft, text)?;
    fs::rename(draft, path)
}
