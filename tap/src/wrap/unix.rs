//! Signals, the parent process and exit codes on Linux and macOS.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::{Pid, Signal, getppid, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use super::Progress;

/// The process that started the tap.
pub(super) struct Host(Option<Pid>);

impl Host {
    pub fn of_this_process() -> Self {
        Self(getppid())
    }

    pub fn has_exited(&self) -> bool {
        getppid() != self.0
    }
}

/// The signals that are meant for the server.
pub(super) struct Signals(signal_hook::iterator::Signals);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let signals = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
        signal_hook::iterator::Signals::new(signals).map(Self)
    }

    pub fn pass_to(mut self, server: &Child, progress: Arc<Progress>) {
        let server = Pid::from_child(server);
        std::thread::spawn(move || {
            for signal in self.0.forever().filter_map(Signal::from_named_raw) {
                // This comes first, since the server may exit as soon as it has the signal.
                if ![Signal::USR1, Signal::USR2].contains(&signal) {
                    progress.has_client_left.store(true, SeqCst);
                }
                if progress.has_exited.load(SeqCst) || kill_process(server, signal).is_err() {
                    progress.is_hurried.store(true, SeqCst);
                }
            }
        });
    }
}

pub(super) fn unbuffered_stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Ends as the server did, so that whoever waits for the tap sees the same code or signal.
pub(crate) fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(2) as u8)
}
