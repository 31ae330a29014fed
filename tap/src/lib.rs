//! The tap: emits spans for an MCP server by watching the messages that pass to and from it.
//!
//! - `wrap` and `proxy` pass bytes on as they come. They only copy each message to a queue.
//! - Another thread reads the messages and makes the spans, and a third exports those. Both queues
//!   are bounded. What does not fit is dropped, counted and reported, and the client never waits.
//! - Arguments, results and tokens are never exported, only their shapes, sizes and hashes, and
//!   masked error text.
//!
//! A message goes from `wrap` or `proxy` through `read` (framing), `feed` (the queue), `watch`
//! (requests and their outcomes) and `export`. `probe` is a small client of its own.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```no_run
//! #[derive(clap::Parser)]
//! struct Cli {
//!     #[command(subcommand)]
//!     command: uptake_tap::Command,
//! }
//!
//! let cli = <Cli as clap::Parser>::parse_from(["tap", "wrap", "--", "python", "server.py"]);
//! let exit_code = cli.command.run()?;
//! # anyhow::Ok(())
//! ```

mod command;
mod export;
mod feed;
#[cfg(fuzzing)]
pub mod fuzz;
mod lineage;
mod probe;
mod proxy;
mod read;
mod settings;
mod watch;
mod wrap;

pub use command::{Command, url};
pub use hyper::Uri;
pub use probe::{Target, list_tools, probe_auth};
use settings::Settings;
