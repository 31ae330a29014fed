//! Uptake beside ClickHouse and DuckDB. Linux only.
//!
//! `cargo bench --bench peers -- pages` times every page on traffic with long tails. Without
//! `pages`, it compares ingestion and storage. Both take `--help`.
//!
//! This installs the peers and hands over to a Python script, which calls back for the workload.

mod long_tails;
mod send;
#[path = "../load/traffic.rs"]
mod traffic;

use std::env::{args, current_exe};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Parser;
use std::io::Write;
use uptake_simulate::LongTails;

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "{:?} failed", command.get_program());
    Ok(())
}

fn main() -> Result<()> {
    let (script, own_arguments) = match args().nth(1).as_deref() {
        Some("send") => return send::Workload::parse_from(args().skip(1)).send(),
        Some("send-long-tails") => return long_tails::Workload::parse_from(args().skip(1)).send(),
        Some("long-tails-plan") => return Ok(write!(std::io::stdout(), "{}", LongTails::plan())?),
        Some("pages") => ("pages.py", 2),
        _ => ("compare.py", 1),
    };
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers");
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let python = scratch.join("venv/bin/python");
    run(Command::new("python3").args(["-m", "venv"]).arg(scratch.join("venv")))?;
    run(Command::new(&python)
        .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"])
        .arg(here.join("requirements.txt")))?;
    run(Command::new(&python)
        .arg(here.join(script))
        .args(["--uptake", env!("CARGO_BIN_EXE_uptake"), "--sender"])
        .arg(current_exe()?)
        .arg("--scratch")
        .arg(scratch)
        .args(args().skip(own_arguments).filter(|word| word != "--bench")))
}
