//! What Linux says that a process has used.

use std::process::Child;

use anyhow::{Context, Result};

pub fn cpu_seconds(process: &Child) -> Result<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
    let user_and_system = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// `VmRSS` for now, and `VmHWM` for the peak.
pub fn mib(process: &Child, name: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(line.context("no such figure")?.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
}
