//! The `uptake` command. Each subcommand is one file of wiring.

mod commands;
mod options;
mod output;
mod refining;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use commands::{demo, gates, import, metrics, rebuild, serve, sql};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Adoption analytics and rollout gates for MCP servers, from OpenTelemetry spans.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: options::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the collector, the refine job and the dashboard
    Serve(serve::Arguments),
    /// Serve, filled with a simulated six-month rollout
    Demo(serve::Arguments),
    /// Read OTLP files; importing one twice changes nothing
    Import(import::Arguments),
    /// Print calls, errors, writes, users and latency
    Metrics(metrics::Arguments),
    /// Run read-only SQL over `calls`, `requests` and `spans`
    Sql(sql::Arguments),
    /// Judge the rollout's checks; exits 0 on pass, 1 on fail, 3 on inconclusive
    Gates(gates::Arguments),
    /// Recompute all calls from the stored spans
    Rebuild(rebuild::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let levels =
        EnvFilter::try_from_env("UPTAKE_LOG").unwrap_or_else(|_| "warn,uptake=info".into());
    let is_terminal = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(levels)
        .with_writer(std::io::stderr)
        .with_ansi(is_terminal)
        .init();

    let success = |()| ExitCode::SUCCESS;
    let result = match command {
        Command::Serve(arguments) => serve::run(&options, arguments).await.map(success),
        Command::Demo(arguments) => demo::run(&options, arguments).await.map(success),
        Command::Import(arguments) => import::run(&options, arguments).await.map(success),
        Command::Metrics(arguments) => metrics::run(&options, arguments).await.map(success),
        Command::Sql(arguments) => sql::run(&options, arguments).await.map(success),
        Command::Gates(arguments) => gates::run(&options, arguments).await,
        Command::Rebuild(arguments) => rebuild::run(&options, arguments).await.map(success),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
