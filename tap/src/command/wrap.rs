//! `wrap` runs the tap around a stdio server.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::options::TapArgs;
use crate::settings::Identity;
use crate::wrap::{exit_like, wrap};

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
    let status =
        wrap(&command, settings).with_context(|| format!("cannot run {}", command[0].display()))?;
    Ok(exit_like(status))
}
