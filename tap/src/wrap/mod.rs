//! Runs a stdio server as a child process, and watches its input and output.

mod lines;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::Settings;
use crate::feed::{Ending, Event, Feed, Side};
use lines::{Lines, write_patiently};
pub(crate) use system::exit_like;
use system::{Host, Signals};

/// How much silence in total ends the output after the server exits. The output also ends after
/// more writes than it takes to empty a pipe, because a process that the server left behind may
/// hold the output open, or keep writing.
const SILENCE: Duration = Duration::from_millis(300);
const LAST_WRITES: u64 = 32;

#[derive(Default)]
struct Progress {
    /// Incremented before and after each write to the client, so it is odd during a write.
    writes: AtomicU64,
    has_client_left: AtomicBool,
    has_exited: AtomicBool,
    /// A signal arrived after the server exited, so the tap should stop waiting for output.
    is_hurried: AtomicBool,
}

/// Starts a stdio server, with pipes for its input and output.
pub(crate) fn start_server(command: &[OsString]) -> io::Result<Child> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // Windows itself finds only `.exe` files, and `npx` is `npx.cmd` there.
    #[cfg(windows)]
    let program = which::which(program).map_or_else(|_| program.clone(), Into::into);
    Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
}

/// Runs the server until it exits or the host is gone, and flushes its spans.
pub fn wrap(command: &[OsString], settings: Settings) -> io::Result<ExitStatus> {
    let host = Host::of_this_process();
    let to_client = system::unbuffered_stdout()?;
    // Output to a file may still be read without a host, as after `nohup uptake wrap … > out &`.
    let writes_to_file = to_client.metadata().is_ok_and(|it| it.is_file());
    let signals = Signals::catch()?;
    let mut child = start_server(command)?;
    let (to_server, from_server) = child.stdin.take().zip(child.stdout.take()).expect("both piped");

    let progress = Arc::new(Progress::default());
    signals.pass_to(&child, progress.clone());

    let propagate = settings.propagate;
    let name = Path::new(&command[0]).file_name().unwrap_or_default().to_string_lossy().into();
    let feed = Feed::start(settings, name);
    let exchange = Arc::new(feed.as_ref().and_then(|feed| feed.open(None)));
    let (shared, seen) = (exchange.clone(), progress.clone());
    std::thread::spawn(move || {
        let mut lines = Lines::new(shared.as_ref().as_ref(), Side::Client, propagate);
        let mut to_server = to_server;
        let has_ended = lines.copy(io::stdin(), |bytes| to_server.write_all(bytes)).is_ok();
        seen.has_client_left.fetch_or(has_ended, SeqCst);
    });
    let (shared, seen) = (exchange.clone(), progress.clone());
    let output = std::thread::spawn(move || {
        Lines::new(shared.as_ref().as_ref(), Side::Server, false).copy(from_server, |bytes| {
            seen.writes.fetch_add(1, SeqCst);
            let written = write_patiently(&to_client, bytes);
            seen.writes.fetch_add(1, SeqCst);
            written
        })
    });

    let is_host_gone = || host.has_exited() && progress.has_client_left.load(SeqCst);
    let status = wait_for_exit(child, || is_host_gone() && !writes_to_file)?;
    progress.has_exited.store(true, SeqCst);
    let ending =
        if progress.has_client_left.load(SeqCst) { Ending::Client } else { Ending::Server };
    progress.wait_for_output(|| output.is_finished());
    if let Some((feed, exchange)) = feed.zip(exchange.as_ref().as_ref()) {
        exchange.send(Event::Closed(ending));
        feed.finish();
    }
    Ok(status)
}

/// Waits until the server exits, or until the host that started the tap is gone and has closed its
/// input. Some servers exit only when their parent does, so the tap then exits and leaves the
/// server an orphan, as it would be without the tap.
fn wait_for_exit(mut child: Child, is_host_gone: impl Fn() -> bool) -> io::Result<ExitStatus> {
    const LOOK_EVERY: Duration = Duration::from_millis(250);
    let (send, exit) = mpsc::channel();
    std::thread::spawn(move || send.send(child.wait()));
    loop {
        // Wait once more after the host has gone, so that a server that exits at end of input can
        // finish.
        let is_last = is_host_gone();
        match exit.recv_timeout(LOOK_EVERY) {
            Ok(status) => return status,
            Err(_) if is_last => return Ok(ExitStatus::default()),
            Err(_) => {}
        }
    }
}

impl Progress {
    /// Waits for the server's remaining output. Time spent writing to a slow client is not limited.
    fn wait_for_output(&self, has_ended: impl Fn() -> bool) {
        const STEP: Duration = Duration::from_millis(2);
        let (mut silent, at_exit) = (Duration::ZERO, self.writes.load(SeqCst));
        while silent < SILENCE && !has_ended() && !self.is_hurried.load(SeqCst) {
            std::thread::sleep(STEP);
            match self.writes.load(SeqCst) {
                writes if writes > at_exit + 2 * LAST_WRITES => return,
                writes if writes.is_multiple_of(2) => silent += STEP,
                _ => {}
            }
        }
    }
}
