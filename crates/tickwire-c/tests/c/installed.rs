//! Installs the libraries of this build in a folder of their own, and compiles programs with them.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use xtask::cargo::{Binding, root};
use xtask::{c, process};

const SANITIZERS: [&str; 3] = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"];

/// A folder with the installation in `prefix/`.
pub(crate) struct Installed(TempDir);

impl Installed {
    /// It is moved after it is installed, as a package would be.
    pub(crate) fn new() -> Self {
        let (folder, test) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
        let staged = folder.path().join("staged");
        c::install(test.parent().unwrap(), Binding::Default, &staged).unwrap();
        std::fs::rename(staged, folder.path().join("prefix")).unwrap();
        Self(folder)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Compiles a file of the checkout by pkg-config, with the sanitizers.
    pub(crate) fn compile(&self, source: &str) -> PathBuf {
        let source = root().join(source);
        let program = self.folder().join(source.file_stem().unwrap());
        let mut compiler = c::compiler(&self.folder().join("prefix"), &source, &program).unwrap();
        process::read(compiler.args(SANITIZERS)).unwrap();
        program
    }

    /// Builds the examples by CMake, with the sanitizers, and returns their folder.
    pub(crate) fn build_examples(&self) -> PathBuf {
        let (build, flags) =
            (self.folder().join("build"), [&c::WARNINGS[..], &SANITIZERS].concat());
        let mut configure = Command::new("cmake");
        configure.arg("-S").arg(root().join("examples/c")).arg("-B").arg(&build);
        configure.env("CMAKE_PREFIX_PATH", self.folder().join("prefix"));
        process::read(configure.envs(["CFLAGS", "CXXFLAGS"].map(|it| (it, flags.join(" ")))))
            .unwrap();
        process::read(Command::new("cmake").arg("--build").arg(&build).arg("-j2")).unwrap();
        build
    }
}
