//! A streaming parser of server-sent events. One that returned whole events would have to hold a
//! huge event in memory.

use super::{Gather, Piece};

const LONGEST_FIELD: usize = 32;

#[derive(Default)]
pub(super) struct Events {
    /// The current line, up to its value if that is data.
    line: Vec<u8>,
    in_data: bool,
    after_return: bool,
    kind: Vec<u8>,
    data: Gather,
}

impl Events {
    pub fn push(&mut self, mut bytes: &[u8], found: &mut impl FnMut(Piece)) {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\r', b'\n', bytes) else {
                return self.extend_line(bytes);
            };
            self.extend_line(&bytes[..end]);
            self.end_line(found);
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    fn extend_line(&mut self, mut part: &[u8]) {
        while !self.in_data && self.line.len() < LONGEST_FIELD {
            let Some(&byte) = part.split_off_first() else { return };
            self.line.push(byte);
            self.in_data = self.line == b"data:" || self.line == "\u{feff}data:".as_bytes();
        }
        if self.in_data {
            self.data.push(part);
        }
    }

    fn end_line(&mut self, found: &mut impl FnMut(Piece)) {
        if std::mem::take(&mut self.in_data) {
            self.data.push(b"\n");
        } else if let Some(kind) = self.line.strip_prefix(b"event:") {
            self.kind = kind.trim_ascii().into();
        } else if self.line.starts_with(b"id:") {
            found(Piece::Resumable);
        } else if self.line.is_empty() {
            match (&std::mem::take(&mut self.kind)[..], self.data.is_empty(), self.data.finish()) {
                (b"endpoint", false, Some(frame)) => {
                    found(Piece::Endpoint(String::from_utf8_lossy(frame.json.trim_ascii()).into()));
                }
                (b"" | b"message", false, frame) => found(frame.into()),
                _ => {}
            }
        }
        self.line.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stream: &[u8], chunk: usize) -> Vec<String> {
        let (mut events, mut found) = (Events::default(), Vec::new());
        let mut describe = |piece| {
            found.push(match piece {
                Piece::Message(frame) => frame.json.escape_ascii().to_string(),
                other => format!("{other:?}"),
            });
        };
        stream.chunks(chunk).for_each(|chunk| events.push(chunk, &mut describe));
        found
    }

    #[test]
    fn events_are_found_wherever_the_stream_is_cut() {
        let stream =
            b": ping\r\n\r\nevent: endpoint\r\ndata: /m?s=1\r\n\r\nid: 4\ndata:[1,\ndata:2]\n\n\
                       event: other\rdata: 3\r\r";
        for size in 1..stream.len() {
            assert_eq!(read(stream, size), ["Endpoint(\"/m?s=1\")", "Resumable", r"[1,\n2]\n"]);
        }
    }

    #[test]
    fn fuzz_every_short_stream_reads_the_same_whole_and_byte_by_byte() {
        let parts: [&[u8]; 10] = [
            b"data:",
            b"event:endpoint",
            b"id:",
            b"\r",
            b"\n",
            b"\xef\xbb\xbf",
            b"\xff",
            b"{\"a\":\"",
            b"\\",
            &[b':'; 31],
        ];
        for number in 0..100_000 {
            let digits = [1, 10, 100, 1000, 10_000].map(|place| parts[number / place % 10]);
            let stream = [&digits.concat()[..], b"\n\n"].concat();
            assert_eq!(read(&stream, 1), read(&stream, stream.len()), "{}", stream.escape_ascii());
        }
    }
}
