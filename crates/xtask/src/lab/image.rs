//! Builds the guests' kernel and initial file system from Debian's kernel package, once per user.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process;
use crate::setup::{self, apt};

const INIT: &str = include_str!("guest/init.sh");

/// Names a Debian `linux-image-*.deb` to use in place of the one that apt offers.
const KERNEL_VARIABLE: &str = "TICKWIRE_LAB_KERNEL";

/// Soft-RoCE asks for its CRC by name at run time, so no dependency list mentions `crc32_generic`.
const MODULES: [&str; 11] = [
    "virtio_pci",
    "virtio_net",
    "9pnet_virtio",
    "9p",
    "crc32_generic",
    "rdma_rxe",
    "rdma_ucm",
    "veth",
    "sch_netem",
    "sch_prio",
    "cls_u32",
];

pub(super) struct Image {
    pub(super) kernel: PathBuf,
    pub(super) initrd: PathBuf,
}

/// The cached image, built first if need be. Callers in other processes wait for one builder.
pub(super) fn get() -> Result<Image> {
    ensure!(cfg!(target_arch = "x86_64"), "the lab's guests run the host's programs on x86-64");
    let (cache, _lock) = (setup::cache()?, setup::lock_cache()?);
    setup::LAB.install()?;

    let package = std::env::var_os(KERNEL_VARIABLE).map(PathBuf::from);
    let mut recipe = DefaultHasher::new();
    (INIT, MODULES, &package).hash(&mut recipe);
    let folder = cache.join(format!("image-{:016x}", recipe.finish()));
    let image = Image { kernel: folder.join("vmlinuz"), initrd: folder.join("initrd") };
    if !(image.kernel.is_file() && image.initrd.is_file()) {
        eprintln!("xtask: building the lab's image in {}", folder.display());
        // An interrupted build leaves only this folder, which the next one clears.
        let work = cache.join("building");
        let _ = fs::remove_dir_all(&work);
        let built = build(&work, package).and_then(|built| {
            let _ = fs::remove_dir_all(&folder);
            Ok(fs::rename(built, &folder)?)
        });
        let _ = fs::remove_dir_all(&work);
        built.context("cannot build the lab's image")?;
    }
    Ok(image)
}

/// Builds an image under `work`, and returns its folder.
fn build(work: &Path, package: Option<PathBuf>) -> Result<PathBuf> {
    let (unpacked, root, image) = (work.join("kernel"), work.join("root"), work.join("image"));
    fs::create_dir_all(root.join("modules"))?;
    fs::create_dir(&image)?;
    let package = package.map_or_else(|| download_kernel(work), Ok)?;
    apt::extract(&package, &unpacked)?;

    let base = if unpacked.join("lib").is_dir() { unpacked.clone() } else { unpacked.join("usr") };
    let modules = entry(&base.join("lib/modules"), "")?;
    let version = modules.file_name().context("the kernel has no version")?;
    let depmod = process::find("depmod").context("depmod is not installed")?;
    process::read(Command::new(depmod).arg("--basedir").arg(&base).arg(version))?;
    let dependencies = fs::read_to_string(modules.join("modules.dep"))?;

    let busybox = process::find("busybox").context("busybox is not installed")?;
    for (index, file) in load_order(&dependencies, &MODULES).into_iter().enumerate() {
        let path = modules.join(file);
        let bytes = match file.ends_with(".xz") {
            true => process::read_bytes(Command::new(&busybox).arg("xzcat").arg(path))?,
            false => fs::read(path)?,
        };
        fs::write(root.join(format!("modules/{index:02}-{}.ko", module_name(file))), bytes)?;
    }
    fs::copy(&busybox, root.join("busybox"))?;
    write_program(&root.join("init"), INIT)?;

    let mut pack = Command::new("sh");
    pack.args(["-c", r#""$0" find . | "$0" cpio -o -H newc"#]).arg(&busybox).current_dir(&root);
    fs::write(image.join("initrd"), process::read_bytes(&mut pack)?)?;
    fs::copy(entry(&unpacked.join("boot"), "vmlinuz")?, image.join("vmlinuz"))?;
    Ok(image)
}

/// Fetches Debian's kernel package into `folder`, without installing it.
fn download_kernel(folder: &Path) -> Result<PathBuf> {
    let advice = format!(
        "the lab boots Debian's kernel. On another system, set {KERNEL_VARIABLE} to the path of \
         a Debian linux-image-VERSION-amd64 package"
    );
    ensure!(apt::is_present(), "{advice}");
    apt::download_kernel(folder).context(advice)
}

/// The entry of `folder` whose name starts with `prefix`.
fn entry(folder: &Path, prefix: &str) -> Result<PathBuf> {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    let found = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    Ok(found.with_context(|| format!("there is no {}/{prefix}*", folder.display()))?.path())
}

fn module_name(file: &str) -> String {
    let name = file.rsplit('/').next().unwrap_or(file);
    name.split('.').next().unwrap_or(name).replace('-', "_")
}

/// The files to load for `wanted`, dependencies first. A module with no file is built in.
fn load_order<'a>(modules_dep: &'a str, wanted: &[&str]) -> Vec<&'a str> {
    let mut order = Vec::new();
    for name in wanted {
        let mut lines = modules_dep.lines().filter_map(|line| line.split_once(':'));
        let Some((file, needs)) = lines.find(|(file, _)| module_name(file) == *name) else {
            continue;
        };
        for file in needs.split_whitespace().rev().chain([file]) {
            if !order.contains(&file) {
                order.push(file);
            }
        }
    }
    order
}

pub(super) fn write_program(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_load_once_each_and_after_what_they_need() {
        let listing = "a/rdma_rxe.ko.xz: b/ib_uverbs.ko.xz b/ib_core.ko.xz\n\
                       a/rdma-ucm.ko: b/ib_core.ko.xz\n\
                       a/unwanted.ko:\n";
        assert_eq!(
            load_order(listing, &["built_in", "rdma_rxe", "rdma_ucm"]),
            ["b/ib_core.ko.xz", "b/ib_uverbs.ko.xz", "a/rdma_rxe.ko.xz", "a/rdma-ucm.ko"]
        );
    }
}
