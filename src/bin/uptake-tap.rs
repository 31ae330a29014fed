//! The `uptake-tap` command: `uptake wrap` and `uptake proxy` in a small binary of their own.

use std::process::ExitCode;

use clap::Parser;
use uptake_tap::Command;

/// Emits OpenTelemetry spans for an MCP server, with no change to its code.
#[derive(Parser)]
#[command(name = "uptake-tap", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
