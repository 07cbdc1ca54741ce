//! Installs the system packages that a job needs, or says exactly how to.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};

use crate::process;

/// The system packages for one job.
#[derive(Debug)]
pub struct Need {
    purpose: &'static str,
    packages: &'static [Package],
}

/// A package under its Debian and Fedora names, and how to tell that it is there without dpkg.
#[derive(Debug)]
struct Package {
    debian: &'static str,
    fedora: &'static str,
    sign: Sign,
}

#[derive(Debug)]
enum Sign {
    Program(&'static str),
    /// The start of a file name in a system library folder.
    Library(&'static str),
    File(&'static str),
    /// Any libclang will do, so on Debian too the files decide and not one package's name.
    AnyLibclang,
}

const fn package(debian: &'static str, fedora: &'static str, sign: Sign) -> Package {
    Package { debian, fedora, sign }
}

const CC: Package = package("gcc", "gcc", Sign::Program("cc"));
const IPROUTE: Package = package("iproute2", "iproute", Sign::Program("ip"));
const PROVIDERS: Package = package("ibverbs-providers", "libibverbs", Sign::Library("libibverbs"));
const RDMACM: Package = package("librdmacm1", "librdmacm", Sign::Library("librdmacm"));

/// To link any Rust program.
pub const LINKER: Need = Need { purpose: "linking", packages: &[CC] };

/// To build with the default binding.
pub const BUILD: Need = Need {
    purpose: "building the RDMA binding",
    packages: &[
        CC,
        package("g++", "gcc-c++", Sign::Program("c++")),
        package("make", "make", Sign::Program("make")),
        package("cmake", "cmake", Sign::Program("cmake")),
        package("libclang-dev", "clang-devel", Sign::AnyLibclang),
    ],
};

/// To build with the original `rdma-sys`, and to see what that build links.
pub const RDMA_SYS: Need = Need {
    purpose: "building with rdma-sys",
    packages: &[
        package("libclang-14-dev", "clang14-devel", Sign::Library("libclang.so.14")),
        package("clang-14", "clang14", Sign::Program("clang-14")),
        package("pkg-config", "pkgconf-pkg-config", Sign::Program("pkg-config")),
        package("binutils", "binutils", Sign::Program("readelf")),
        package("libibverbs-dev", "rdma-core-devel", Sign::File("/usr/include/infiniband/verbs.h")),
        package("librdmacm-dev", "rdma-core-devel", Sign::File("/usr/include/rdma/rdma_cma.h")),
    ],
};

/// To use an RDMA card.
pub const CARD: Need = Need { purpose: "using an RDMA device", packages: &[PROVIDERS, RDMACM] };

/// To build the lab's image and boot guests.
pub const LAB: Need = Need {
    purpose: "the Soft-RoCE lab",
    packages: &[
        package("qemu-system-x86", "qemu-system-x86-core", Sign::Program("qemu-system-x86_64")),
        package("busybox-static", "busybox", Sign::Program("busybox")),
        package("dpkg", "dpkg", Sign::Program("dpkg-deb")),
        package("kmod", "kmod", Sign::Program("depmod")),
        package("util-linux", "util-linux", Sign::Program("setpriv")),
        package("ibverbs-utils", "libibverbs-utils", Sign::Program("ibv_devinfo")),
        IPROUTE,
        PROVIDERS,
        RDMACM,
    ],
};

/// To make network namespaces.
pub const NETNS: Need = Need { purpose: "network namespaces", packages: &[IPROUTE] };

/// The programs that the `tools::` tests check Tickwire's output with.
pub const TOOLS: Need = Need {
    purpose: "the tests against OpenSM and promtool",
    packages: &[
        package("opensm", "opensm", Sign::Program("opensm")),
        package("ibsim-utils", "ibsim", Sign::Program("ibsim")),
        package("infiniband-diags", "infiniband-diags", Sign::Program("smpquery")),
        package("prometheus", "golang-github-prometheus", Sign::Program("promtool")),
    ],
};

impl Need {
    /// Installs what is missing, after saying what that adds, replaces and removes.
    /// Where it cannot, the error gives the command to run.
    pub fn install(&self) -> Result<()> {
        let apt = has_apt();
        let missing: Vec<_> = self.packages.iter().filter(|p| !p.is_installed(apt)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let debian: Vec<_> = missing.iter().map(|package| package.debian).collect();
        let (purpose, names) = (self.purpose, debian.join(" "));
        if !apt {
            let fedora: Vec<_> = missing.iter().map(|package| package.fedora).collect();
            bail!(
                "{purpose} needs packages that Debian calls {names}, and this system has no \
                 apt-get. On Fedora or RHEL, run:\n    sudo dnf install {}",
                fedora.join(" ")
            );
        }
        let by_hand =
            format!("sudo apt-get update && sudo apt-get install --no-install-recommends {names}");
        if !can_be_root() {
            bail!("{purpose} needs packages that only root can install. Run:\n    {by_hand}");
        }
        apt_install(purpose, &debian)
            .with_context(|| format!("cannot install {names} for {purpose}. Try:\n    {by_hand}"))
    }
}

impl Package {
    fn is_installed(&self, apt: bool) -> bool {
        match self.sign {
            Sign::AnyLibclang => has_libclang(),
            _ if apt && dpkg_has(self.debian) => true,
            // Other Debian packages have a file of this name: only dpkg can tell them apart.
            _ if apt && ["busybox-static", "ibverbs-providers"].contains(&self.debian) => false,
            Sign::Program(name) => process::find(name).is_some(),
            Sign::Library(name) => LIBRARY_FOLDERS.iter().any(|folder| holds(folder, name)),
            Sign::File(path) => Path::new(path).exists(),
        }
    }
}

const LIBRARY_FOLDERS: [&str; 4] =
    ["/usr/lib64", "/usr/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"];

fn holds(folder: impl AsRef<Path>, prefix: &str) -> bool {
    let mut entries = folder.as_ref().read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
}

/// Whether there is a libclang together with its built-in headers, which bindgen needs too.
fn has_libclang() -> bool {
    let with_headers = |lib: &Path| holds(lib, "libclang.so") && lib.join("clang").is_dir();
    let versions = Path::new("/usr/lib").read_dir().into_iter().flatten().flatten();
    std::env::var_os("LIBCLANG_PATH").is_some()
        || versions.map(|entry| entry.path().join("lib")).any(|lib| with_headers(&lib))
        || (!has_apt() && LIBRARY_FOLDERS.iter().any(|folder| holds(folder, "libclang.so")))
}

/// The variables that make bindgen use libclang 14 where a newer one is installed too.
pub(crate) fn libclang_14() -> Vec<(&'static str, PathBuf)> {
    let folders = ["/usr/lib/llvm-14/lib", "/usr/lib64/llvm14/lib"];
    let library = folders.into_iter().find(|folder| holds(folder, "libclang.so"));
    let library = library.map(|folder| ("LIBCLANG_PATH", folder.into()));
    library.into_iter().chain(process::find("clang-14").map(|path| ("CLANG_PATH", path))).collect()
}

pub(crate) fn has_apt() -> bool {
    process::find("apt-get").is_some() && process::find("dpkg-query").is_some()
}

fn dpkg_has(name: &str) -> bool {
    let mut query = Command::new("dpkg-query");
    query.args(["--show", "--showformat=${db:Status-Status}\n", name]);
    process::read(&mut query).is_ok_and(|states| states.lines().any(|state| state == "installed"))
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    use std::os::unix::fs::MetadataExt;
    Path::new("/proc/self").metadata().is_ok_and(|metadata| metadata.uid() == 0)
}

fn can_be_root() -> bool {
    is_root() || process::succeeds(Command::new("sudo").args(["--non-interactive", "true"]))
}

fn apt_get() -> Command {
    let mut command = Command::new(if is_root() { "env" } else { "sudo" });
    command.args((!is_root()).then_some(["--non-interactive", "env"]).into_iter().flatten());
    command.args(["DEBIAN_FRONTEND=noninteractive", "LC_ALL=C", "apt-get"]);
    command.args(["-o", "DPkg::Lock::Timeout=300"]);
    command
}

/// Refreshes apt's lists, once in a run.
pub(crate) fn apt_update() -> Result<()> {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !can_be_root() {
        bail!("apt's package lists are missing or out of date. Run:\n    sudo apt-get update");
    }
    if !DONE.swap(true, Ordering::Relaxed) {
        eprintln!("xtask: refreshing apt's package lists");
        // One unreachable source fails the update, though the others may hold all that is needed.
        if let Err(error) = process::read(apt_get().arg("update")) {
            eprintln!("xtask: going on with the lists that there are: {error}");
        }
    }
    Ok(())
}

fn apt_install(purpose: &str, names: &[&str]) -> Result<()> {
    apt_update()?;
    let install = ["install", "--yes", "--no-install-recommends"];
    let plan = process::read(apt_get().arg("--simulate").args(install).args(names))?;
    eprintln!("xtask: {purpose} needs {}. apt-get will", names.join(", "));
    eprint!("{}", describe(&plan));
    process::read(apt_get().args(install).args(names)).map(drop)
}

/// Sums up the output of `apt-get --simulate`.
fn describe(plan: &str) -> String {
    let (mut install, mut replace, mut remove) = (Vec::new(), Vec::new(), Vec::new());
    for line in plan.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Inst", name, old, new, ..] if old.starts_with('[') => {
                let (old, new) = (old.trim_matches(['[', ']']), new.trim_start_matches('('));
                replace.push(format!("{name} {old} with {new}"));
            }
            ["Inst", name, ..] => install.push(name.to_owned()),
            ["Remv", name, ..] => remove.push(name.to_owned()),
            _ => {}
        }
    }
    [("install", install), ("replace", replace), ("remove", remove)]
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(verb, names)| format!("  {verb}: {}\n", names.join(", ")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apt_plan_is_told_as_installs_replacements_and_removals() {
        let plan = "Reading package lists...\n\
                    Remv qemu-utils [1:10.0]\n\
                    Inst libc6 [2.36-8] (2.36-9 Debian:12/stable [amd64])\n\
                    Inst cmake (3.25.1-1 Debian:12/stable [amd64])\n\
                    Conf cmake (3.25.1-1 Debian:12/stable [amd64])\n";
        let expected =
            "  install: cmake\n  replace: libc6 2.36-8 with 2.36-9\n  remove: qemu-utils\n";
        assert_eq!(describe(plan), expected);
    }
}
