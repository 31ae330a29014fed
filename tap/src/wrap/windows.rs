//! Ctrl-C, the parent process and exit codes on Windows.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use win32job::{ExtendedLimitInfo, Job, JobError};

use super::Progress;

/// The process that started the tap.
pub(super) struct Host;

impl Host {
    pub fn of_this_process() -> Self {
        Self
    }

    /// Windows does not give an orphan a new parent, so the tap does not notice the host's exit.
    pub fn has_exited(&self) -> bool {
        false
    }
}

/// Ctrl-C and Ctrl-Break. Catching them keeps the tap alive until it has sent its spans.
pub(super) struct Signals(CtrlC, CtrlBreak);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    /// The console sends both to all its processes, so the server has them already. A host that
    /// terminates the tap means to end the server, which a job object passes on.
    pub fn pass_to(mut self, server: &Child, progress: Arc<Progress>) {
        let job = end_with_the_tap(server);
        std::thread::spawn(move || {
            let _open_until_exit = job;
            futures::executor::block_on(async {
                loop {
                    tokio::select! {
                        _ = self.0.recv() => {}
                        _ = self.1.recv() => {}
                    }
                    progress.has_client_left.store(true, SeqCst);
                    progress.is_hurried.store(progress.has_exited.load(SeqCst), SeqCst);
                }
            })
        });
    }
}

/// Puts the server in a job that ends it when the tap ends. The server's own children stay outside.
fn end_with_the_tap(server: &Child) -> Result<Job, JobError> {
    let mut limits = ExtendedLimitInfo::new();
    let job =
        Job::create_with_limit_info(limits.limit_kill_on_job_close().limit_silent_breakaway_ok())?;
    job.assign_process(server.as_raw_handle() as isize)?;
    Ok(job)
}

pub(super) fn unbuffered_stdout() -> io::Result<File> {
    io::stdout().as_handle().try_clone_to_owned().map(File::from)
}

/// Exits with the server's code, which may not fit in the 8 bits of an `ExitCode`.
pub(crate) fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(2))
}
