//! `uptake wrap` runs the tap around a stdio server.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use uptake_tap::Identity;

use crate::tap_args::TapArgs;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    tap_args: TapArgs,
    /// The user id to record on every call
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// The tenant id to record on every call
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// The server's command line
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(Arguments { tap_args, user, tenant, command }: Arguments) -> Result<ExitCode> {
    let settings = tap_args.settings(Identity { user, tenant, ..Identity::default() });
    let status = uptake_tap::wrap(&command, settings)
        .with_context(|| format!("cannot run {}", command[0].display()))?;
    if let Some(signal) = status.signal() {
        // We end as the server did, so that whoever waits for us sees the same.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    Ok(ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(2) as u8))
}
