//! What `uptake serve` runs: the ports of its roles, each project's background jobs, and alerts.
//!
//! Starting takes three steps, so that a mistake in the flags is reported before any data is created:
//! [`Listeners::bind`] opens the ports, [`Server::new`] checks the data, and [`Server::serve`] runs
//! until Ctrl-C or SIGTERM.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! assert!(uptake_server::is_loopback("localhost"));
//! ```

mod access;
mod bookkeeping;
mod config;
mod connection;
mod jobs;
mod message;
mod perimeter;
mod port;
mod process;
mod roles;
mod secret;
mod server;
mod watch;
mod webhook;

pub use config::Config;
pub use perimeter::is_loopback;
pub use process::{runtime, stop_signal};
pub use roles::Arguments;
pub use secret::Secret;
pub use server::{Data, Listeners, Server};
