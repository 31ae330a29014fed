//! The command lines of `wrap` and `proxy`, which both binaries offer.

mod options;
mod proxy;
mod wrap;

use std::process::ExitCode;

pub use options::url;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a stdio MCP server, and emit its spans
    Wrap(Box<wrap::Arguments>),
    /// Run a proxy in front of an HTTP MCP server, and emit its spans
    Proxy(Box<proxy::Arguments>),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        #[cfg(target_os = "linux")]
        take_sigterm_from_npx();
        match self {
            Self::Wrap(arguments) => wrap::run(*arguments),
            Self::Proxy(arguments) => proxy::run(*arguments).map(|()| ExitCode::SUCCESS),
        }
    }
}

/// `npx` starts a command through `sh -c`, and passes SIGTERM to that shell. Most shells have replaced
/// themselves with the command by then, but Debian's and Ubuntu's stays, and dies of the signal without
/// passing it on. So under `npx`, the death of the parent is delivered as SIGTERM.
#[cfg(target_os = "linux")]
fn take_sigterm_from_npx() {
    use rustix::process::{Signal, set_parent_process_death_signal};

    use crate::settings::variable;

    // Both variables are also inherited from a host that `npx` started, whose script is another.
    let is_our_script =
        |script: String| script.trim_start_matches(['\'', '"']).starts_with("uptake-tap");
    if variable("npm_lifecycle_event").as_deref() == Some("npx")
        && variable("npm_lifecycle_script").is_some_and(is_our_script)
    {
        let _ = set_parent_process_death_signal(Some(Signal::TERM));
    }
}
