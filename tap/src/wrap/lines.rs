//! Passes lines between the client and a stdio server.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Read, Write};
use std::time::Duration;

use crate::feed::{Exchange, Side};
use crate::lineage::Lineage;
use crate::read::{Gather, LONGEST_VALUE};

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

pub(super) fn write_patiently(mut target: impl Write, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[patiently(|| target.write(bytes))?..];
    }
    Ok(())
}

/// Copies one direction of stdio. Each line goes to the feed before its end is written, so it is
/// always recorded before any reply.
pub(super) struct Lines<'a> {
    exchange: Option<&'a Exchange>,
    side: Side,
    propagate: bool,
    line: Gather,
    /// The line so far, held back while the tap's trace context may still be added to it.
    held: Option<Vec<u8>>,
}

impl<'a> Lines<'a> {
    pub fn new(exchange: Option<&'a Exchange>, side: Side, propagate: bool) -> Self {
        let propagate = propagate && exchange.is_some();
        Self { exchange, side, propagate, line: Gather::default(), held: propagate.then(Vec::new) }
    }

    pub fn copy(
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
