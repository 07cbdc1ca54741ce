//! Builds, installs and lints the library for C and C++.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{Binding, Workspace, root};
use crate::{process, setup};

/// The name that programs load the shared library by. `crates/tickwire-c/build.rs` sets it.
const SONAME: &str = "libtickwire.so.0";

/// The warnings that all the project's C and C++ is compiled with.
pub const WARNINGS: [&str; 6] =
    ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"];

/// Builds the two libraries for release, and returns the folder that has them.
pub fn build(binding: Binding) -> Result<PathBuf> {
    binding.needs().install()?;
    // Cargo optimises across crates only when it makes no rlib.
    let mut cargo = binding.cargo("rustc");
    cargo.args(["--release", "--package", "tickwire-c", "--crate-type", "cdylib,staticlib"]);
    process::run(&mut cargo)?;
    Ok(Workspace::read()?.target.join("release"))
}

/// Installs the headers, the libraries in the folder `built`, a pkg-config file and a CMake package.
/// These find each other by relative paths, so the prefix can be moved.
pub fn install(built: &Path, binding: Binding, prefix: &Path) -> Result<()> {
    let headers = root().join("crates/tickwire-c/include");
    for (from, to) in [
        (headers.join("tickwire.h"), "include/tickwire.h"),
        (headers.join("tickwire.hpp"), "include/tickwire.hpp"),
        (built.join("libtickwire_c.a"), "lib/libtickwire.a"),
        (built.join("libtickwire_c.so"), &format!("lib/{SONAME}")),
    ] {
        let bytes = fs::read(&from).with_context(|| format!("cannot read {}", from.display()))?;
        replace(&prefix.join(to), |new| fs::write(new, bytes))?;
    }
    replace(&prefix.join("lib/libtickwire.so"), |new| std::os::unix::fs::symlink(SONAME, new))?;

    let verbs = if binding == Binding::RdmaSys { "-libverbs -lrdmacm " } else { "" };
    let system = format!("{verbs}-lpthread -ldl -lrt -lm");
    for (template, to) in [
        (include_str!("tickwire.pc.in"), "lib/pkgconfig/tickwire.pc"),
        (include_str!("TickwireConfig.cmake.in"), "lib/cmake/Tickwire/TickwireConfig.cmake"),
        (
            include_str!("TickwireConfigVersion.cmake.in"),
            "lib/cmake/Tickwire/TickwireConfigVersion.cmake",
        ),
    ] {
        let text = template.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
        let text = text.replace("@SONAME@", SONAME).replace("@SYSTEM_LIBRARIES@", &system);
        replace(&prefix.join(to), |new| fs::write(new, text))?;
    }
    Ok(())
}

/// Renames a new file over the old one, so that a running program keeps the library that it mapped.
fn replace(path: &Path, make: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let new = path.with_extension(format!("new-{}", std::process::id()));
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let done = folder.and_then(|()| make(&new)).and_then(|()| fs::rename(&new, path));
    done.with_context(|| format!("cannot write {}", path.display()))
}

/// The compiler for a C or C++ source file, with warnings as errors, set to make `program` and to
/// link it with the shared library under `prefix`, as pkg-config finds that.
pub fn compiler(prefix: &Path, source: &Path, program: &Path) -> Result<Command> {
    let mut pkg_config = Command::new("pkg-config");
    pkg_config.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    let flags = process::read(pkg_config.args(["--cflags", "--libs", "tickwire"]))?;
    let is_c = source.extension().is_some_and(|extension| extension == "c");
    let mut command = Command::new(if is_c { "cc" } else { "c++" });
    command.arg(if is_c { "-std=c11" } else { "-std=c++17" }).args(WARNINGS);
    command.arg(source).arg("-o").arg(program).args(flags.split_whitespace());
    command.arg(format!("-Wl,-rpath,{}", prefix.join("lib").display()));
    Ok(command)
}

/// Runs cppcheck on all the project's C and C++. The headers are checked where they are included.
pub fn lint() -> Result<()> {
    setup::C.install()?;
    let mut cppcheck = Command::new("cppcheck");
    cppcheck.current_dir(root()).args(["--quiet", "--error-exitcode=1", "--inline-suppr"]);
    cppcheck.args(["--enable=warning,style,performance,portability", "--std=c11", "--std=c++17"]);
    cppcheck.args(["--library=posix", "-I", "crates/tickwire-c/include"]);
    for folder in ["examples/c", "crates/tickwire-c/tests/c", "benches/c/examples"] {
        ensure!(root().join(folder).is_dir(), "{folder} is missing");
        cppcheck.arg(folder);
    }
    process::run(&mut cppcheck)
}
