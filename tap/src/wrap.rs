//! Runs a stdio server as a child process, and watches its input and output.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::process::{Pid, Signal, getppid, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use crate::Settings;
use crate::feed::{Ending, Event, Exchange, Feed, Side};
use crate::lineage::Lineage;
use crate::read::{Gather, LONGEST_VALUE};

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

/// Runs the server until it exits or the host is gone, and flushes its spans.
pub fn wrap(command: &[OsString], settings: Settings) -> io::Result<ExitStatus> {
    let host = getppid();
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (to_server, from_server) = child.stdin.take().zip(child.stdout.take()).expect("both piped");

    let progress = Arc::new(Progress::default());
    let (pid, seen) = (Pid::from_child(&child), progress.clone());
    std::thread::spawn(move || {
        for signal in signals.forever().filter_map(Signal::from_named_raw) {
            if seen.has_exited.load(SeqCst) || kill_process(pid, signal).is_err() {
                seen.is_hurried.store(true, SeqCst);
            }
            if ![Signal::USR1, Signal::USR2].contains(&signal) {
                seen.has_client_left.store(true, SeqCst);
            }
        }
    });

    let propagate = settings.propagate;
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy().into();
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
            let written = write_out(bytes);
            seen.writes.fetch_add(1, SeqCst);
            written
        })
    });

    let status =
        wait_for_exit(child, || getppid() != host && progress.has_client_left.load(SeqCst))?;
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
    // Output to a file may still be read without a host, as after `nohup uptake wrap … > out &`.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let writes_to_file = output.metadata().is_ok_and(|it| it.is_file());
    let (send, exit) = mpsc::channel();
    std::thread::spawn(move || send.send(child.wait()));
    loop {
        // Wait once more after the host has gone, so that a server that exits at end of input can
        // finish.
        let is_last = is_host_gone() && !writes_to_file;
        match exit.recv_timeout(LOOK_EVERY) {
            Ok(status) => return status,
            Err(_) if is_last => return Ok(ExitStatus::default()),
            Err(_) => {}
        }
    }
}

/// Retries I/O that would block. Another process that shares stdin or stdout may have made it
/// non-blocking, as Node.js does.
fn patiently(mut attempt: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match attempt() {
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {
                std::thread::sleep(Duration::from_millis(1));
            }
            result => return result,
        }
    }
}

fn write_out(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[patiently(|| Ok(rustix::io::write(io::stdout(), bytes)?))?..];
    }
    Ok(())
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

/// Copies one direction of stdio. Each line goes to the feed before its end is written, so it is
/// always recorded before any reply.
struct Lines<'a> {
    exchange: Option<&'a Exchange>,
    side: Side,
    propagate: bool,
    line: Gather,
    /// The line so far, held back while the tap's trace context may still be added to it.
    held: Option<Vec<u8>>,
}

impl<'a> Lines<'a> {
    fn new(exchange: Option<&'a Exchange>, side: Side, propagate: bool) -> Self {
        let propagate = propagate && exchange.is_some();
        Self { exchange, side, propagate, line: Gather::default(), held: propagate.then(Vec::new) }
    }

    fn copy(
        &mut self,
        mut source: impl Read,
        mut write: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut buffer, mut output) = (vec![0; 64 << 10], Vec::new());
        loop {
            let length = patiently(|| source.read(&mut buffer))?;
            let read = &buffer[..length];
            for part in read.split_inclusive(|&byte| byte == b'\n') {
                self.line.push(part);
                self.held.as_mut().unwrap_or(&mut output).extend_from_slice(part);
                output.extend(
                    self.held.take_if(|held| held.len() > LONGEST_VALUE).into_iter().flatten(),
                );
                if part.ends_with(b"\n") {
                    self.end_line(&mut output);
                }
            }
            if read.is_empty() {
                self.end_line(&mut output);
                return write(&output);
            }
            write(&output)?;
            output.clear();
        }
    }

    fn end_line(&mut self, output: &mut Vec<u8>) {
        let held = std::mem::replace(&mut self.held, self.propagate.then(Vec::new));
        let (lineage, changed) = held.as_ref().and_then(|it| Lineage::pass_on(it, None)).unzip();
        output.extend(changed.or(held).into_iter().flatten());
        let frame = self.line.finish();
        if let Some(exchange) = self.exchange {
            exchange.pass(self.side, frame.into(), lineage);
        }
    }
}
