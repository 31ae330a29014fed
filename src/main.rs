//! The `uptake` command. Each subcommand is one file of wiring.

mod commands;
mod listing;
mod logging;
mod options;
mod output;
mod redacting;
mod refining;
mod remote;
mod staging;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use commands::*;
use options::Options;
use uptake_query::QUERY_STACK_BYTES;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Adoption analytics and rollout gates for MCP servers, from OpenTelemetry spans.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Receive spans, turn them into calls and serve the dashboard
    Serve(uptake_server::Arguments),
    /// Start the dashboard with six months of simulated traffic
    Demo(uptake_server::Arguments),
    /// Import spans from OTLP files. Importing a file twice changes nothing
    Import(import::Arguments),
    /// Print what needs attention, most important first
    Findings(findings::Arguments),
    /// Print how agents' arguments differ from each tool's input schema
    Arguments(arguments::Arguments),
    /// Print one week's summary
    Digest(digest::Arguments),
    /// Print one customer's usage and write audit, to send to them
    Statement(statement::Arguments),
    /// Print calls, errors, writes, users and latency
    Metrics(metrics::Arguments),
    /// Run read-only SQL over `calls`, `requests` and `spans`
    Sql(sql::Arguments),
    /// Check whether the next rollout stage is earned. Exits 0 on pass, 1 on fail, 3 on
    /// inconclusive
    Gates(gates::Arguments),
    /// Judge whether a release is worse than the one before. Exits 0 on pass, 1 on fail, 3 on
    /// inconclusive
    Compare(compare::Arguments),
    /// Write the readiness report, or verify one
    Report(report::Arguments),
    /// Print the gate's earlier verdicts, as `serve` recorded them each day
    History(history::Arguments),
    /// Draft a plan from a live server, a saved listing or the telemetry
    Init(init::Arguments),
    /// Check or store the plan, or print its schema
    #[command(subcommand)]
    Plan(plan::Command),
    /// Compare a server's tools with the plan
    #[command(subcommand)]
    Tools(tools::Command),
    /// Submit the results of golden prompts
    #[command(subcommand)]
    Golden(golden::Command),
    /// Propose thresholds from the first month, as a diff of the plan
    Baseline,
    /// Probe a server's authentication
    #[command(subcommand)]
    Auth(auth::Command),
    /// Show which fields the telemetry lacks, which checks that blocks, and how to fix it
    Doctor(doctor::Arguments),
    /// Compare a customer's gateway log with the calls that your server saw
    Correlate(Box<correlate::Arguments>),
    /// Export the tables as plain Parquet, or one tenant's calls for that tenant
    Export(export::Arguments),
    /// Recompute calls from the stored spans
    Rebuild(rebuild::Arguments),
    /// Check every stored file's checksum. Exits 1 if one is damaged
    Verify(verify::Arguments),
    /// Back up the data. `serve` can keep running
    Backup(backup::Arguments),
    /// Copy a backup into --data, which must be new or empty
    Restore(restore::Arguments),
    /// Permanently remove a user or a tenant from all stored data
    Erase(erase::Arguments),
    /// Show or set how long spans and calls are kept; setting it deletes what is older
    Retention(retention::Arguments),
    /// Print the pseudonym that a user id is stored as
    Pseudonym(pseudonym::Arguments),
    /// Create and list projects, and read a project's log of changes
    #[command(subcommand)]
    Project(project::Command),
    /// Create, list and revoke a project's tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Choose who may see or change a project
    #[command(subcommand)]
    Member(member::Command),
    #[command(flatten)]
    Tap(uptake_tap::Command),
    /// Print a shell's completion script for these commands
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    logging::start();
    run(command, &options).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(command: Command, options: &Options) -> Result<ExitCode> {
    match command {
        Command::Serve(arguments) => block_on(serve::run(options, arguments))?,
        Command::Demo(arguments) => block_on(demo::run(options, arguments))?,
        Command::Import(arguments) => block_on(import::run(options, arguments))?,
        Command::Metrics(arguments) => block_on(metrics::run(options, arguments))?,
        Command::Findings(arguments) => block_on(findings::run(options, arguments))?,
        Command::Arguments(given) => block_on(arguments::run(options, given))?,
        Command::Digest(arguments) => block_on(digest::run(options, arguments))?,
        Command::Statement(arguments) => block_on(statement::run(options, arguments))?,
        Command::Sql(arguments) => block_on(sql::run(options, arguments))?,
        Command::Gates(arguments) => return block_on(gates::run(options, arguments)),
        Command::Compare(arguments) => return block_on(compare::run(options, arguments)),
        Command::Golden(command) => return block_on(golden::run(options, command)),
        Command::Report(arguments) => return block_on(report::run(options, arguments)),
        Command::History(arguments) => block_on(history::run(options, arguments))?,
        Command::Init(arguments) => block_on(init::run(options, arguments))?,
        Command::Plan(command) => block_on(plan::run(options, command))?,
        Command::Tools(command) => return block_on(tools::run(options, command)),
        Command::Baseline => block_on(baseline::run(options))?,
        Command::Auth(command) => return block_on(auth::run(options, command)),
        Command::Doctor(arguments) => block_on(doctor::run(options, arguments))?,
        Command::Correlate(arguments) => block_on(correlate::run(options, *arguments))?,
        Command::Export(arguments) => block_on(export::run(options, arguments))?,
        Command::Rebuild(arguments) => block_on(rebuild::run(options, arguments))?,
        Command::Verify(arguments) => return block_on(verify::run(options, arguments)),
        Command::Backup(arguments) => block_on(backup::run(options, arguments))?,
        Command::Restore(arguments) => block_on(restore::run(options, arguments))?,
        Command::Erase(arguments) => block_on(erase::run(options, arguments))?,
        Command::Retention(arguments) => block_on(retention::run(options, arguments))?,
        Command::Pseudonym(arguments) => pseudonym::run(options, arguments)?,
        Command::Project(command) => block_on(project::run(options, command))?,
        Command::Token(command) => block_on(token::run(options, command))?,
        Command::Member(command) => block_on(member::run(options, command))?,
        Command::Tap(command) => return command.run(),
        Command::Completions(arguments) => completions::run(Cli::command(), arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = uptake_server::runtime().build()?;
    stacker::grow(QUERY_STACK_BYTES, || runtime.block_on(command))
}
