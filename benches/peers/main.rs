//! Uptake beside ClickHouse and DuckDB: `cargo bench --bench peers [-- --help]`. Linux only.
//!
//! This installs the peers and hands over to `compare.py`, which calls back for the workload.

mod send;
#[path = "../load/traffic.rs"]
mod traffic;

use std::env::{args, current_exe};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Parser;

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "{:?} failed", command.get_program());
    Ok(())
}

fn main() -> Result<()> {
    if args().nth(1).is_some_and(|word| word == "send") {
        return send::Workload::parse_from(args().skip(1)).send();
    }
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers");
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let python = scratch.join("venv/bin/python");
    run(Command::new("python3").args(["-m", "venv"]).arg(scratch.join("venv")))?;
    run(Command::new(&python)
        .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"])
        .arg(here.join("requirements.txt")))?;
    run(Command::new(&python)
        .arg(here.join("compare.py"))
        .args(["--uptake", env!("CARGO_BIN_EXE_uptake"), "--sender"])
        .arg(current_exe()?)
        .arg("--scratch")
        .arg(scratch)
        .args(args().skip(1).filter(|word| word != "--bench")))
}
