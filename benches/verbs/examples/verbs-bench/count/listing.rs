//! Prints the instructions of a trace, each with how often it runs for one message.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::tally::{COUNTED, is_instruction};

/// Instructions that lie closer than this are disassembled together.
const NEAR: u64 = 4096;

/// The file that holds an address, and the address at which that file starts.
fn file_of(address: u64) -> Result<(PathBuf, u64)> {
    // SAFETY: the struct is ours to fill, and on success it has a name that lasts.
    let (name, start) = unsafe {
        let mut info = std::mem::zeroed();
        ensure!(libc::dladdr(address as _, &mut info) != 0, "no file holds {address:#x}");
        (CStr::from_ptr(info.dli_fname).to_string_lossy(), info.dli_fbase as u64)
    };
    Ok((name.as_ref().into(), start))
}

/// Source lines appear if the program was built with `CARGO_PROFILE_RELEASE_DEBUG=line-tables-only`.
pub(super) fn print(trace: &[u64]) -> Result<()> {
    let mut counts = BTreeMap::new();
    for &address in trace.iter().filter(|&&address| is_instruction(address)) {
        *counts.entry(address).or_insert(0.0) += 1.0 / COUNTED as f64;
    }
    let addresses: Vec<_> = counts.keys().copied().collect();
    for near in addresses.chunk_by(|low, high| high - low < NEAR) {
        let (file, start) = file_of(near[0])?;
        let total: f64 = near.iter().map(|address| counts[address]).sum();
        println!("\n{total:7.2} in {}", file.display());
        let mut objdump = Command::new("objdump");
        objdump.args(["-dlC", "-Mintel", "--no-show-raw-insn"]).arg(file);
        objdump.arg(format!("--start-address={}", near[0] - start));
        objdump.arg(format!("--stop-address={}", near[near.len() - 1] - start + 16));
        let (mut function, mut source) = (None, "");
        for line in String::from_utf8_lossy(&objdump.output()?.stdout).lines() {
            let Some((offset, text)) = line.split_once(":\t") else {
                match line.ends_with(">:") {
                    true => function = Some(line),
                    false => source = line.rsplit_once("/src/").map_or(source, |(_, it)| it),
                }
                continue;
            };
            if let Some(count) = counts.get(&(u64::from_str_radix(offset.trim(), 16)? + start)) {
                function.take().inspect(|name| println!("{name}"));
                println!("{count:7.2} {offset} {text:56.56} {source}");
            }
        }
    }
    Ok(())
}
