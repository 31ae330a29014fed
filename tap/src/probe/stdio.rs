//! The probe's connection to a stdio server, which it runs as a child process.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use serde_json::Value;

use super::{Link, PATIENCE};
use crate::read::{Frame, Message};
use crate::wrap::start_server;

pub(super) struct Child {
    process: std::process::Child,
    messages: Receiver<Message>,
}

impl Child {
    pub fn start(command: &[OsString]) -> io::Result<Self> {
        let mut process = start_server(command)?;
        let lines = BufReader::new(process.stdout.take().expect("it is piped"))
            .split(b'\n')
            .map_while(Result::ok);
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            lines
                .flat_map(|json| Message::all_in(&Frame { json, elided: 0 }))
                .try_for_each(|it| sender.send(it).map_err(drop))
        });
        Ok(Self { process, messages })
    }
}

impl Link for Child {
    fn send(&mut self, message: &Value) -> io::Result<Option<Message>> {
        writeln!(self.process.stdin.as_ref().expect("it is piped"), "{message}")?;
        let Some(id) = message.get("id") else { return Ok(None) };
        let deadline = Instant::now() + PATIENCE;
        let mut answers = std::iter::from_fn(|| {
            self.messages.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
        });
        let response = answers.find(|it| it.method.is_none() && it.id == *id);
        response
            .map(Some)
            .ok_or(io::Error::other("the server ended, or did not answer in a minute"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
