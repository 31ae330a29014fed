//! Rewrites the first event of a legacy SSE stream, which gives the URL that the client must post
//! to. A server that builds this URL from `Host` gives its own address, and the client then either
//! refuses it or bypasses the proxy.

use bytes::Bytes;
use hyper::Uri;

use super::upstream::own_path;

/// The event comes first and is short, so the search gives up after this much of the stream.
const LONGEST_SEARCH: usize = 8 << 10;

/// Makes the endpoint URL relative, if it points at the upstream server.
pub(crate) struct EndpointEvent {
    upstream: Uri,
    /// The start of a line that has not ended yet.
    held: Vec<u8>,
    /// How many more bytes to look through. Zero once the first data has passed.
    left: usize,
}

impl EndpointEvent {
    pub fn of(upstream: Uri) -> Self {
        Self { upstream, held: Vec::new(), left: LONGEST_SEARCH }
    }

    /// Takes a chunk from the server, and returns the bytes to send to the client.
    pub fn pass(&mut self, chunk: Bytes) -> Bytes {
        if self.left == 0 {
            return chunk;
        }
        let mut passed = Vec::new();
        for part in chunk.split_inclusive(|byte| b"\r\n".contains(byte)) {
            self.held.extend_from_slice(part);
            if self.left > 0 && (part.ends_with(b"\n") || part.ends_with(b"\r")) {
                let line = std::mem::take(&mut self.held);
                passed.extend(self.relative(&line).unwrap_or(line));
            }
        }
        self.left = self.left.saturating_sub(chunk.len());
        if self.left == 0 {
            passed.append(&mut self.held);
        }
        passed.into()
    }

    /// What is still held when the stream ends.
    pub fn rest(&mut self) -> Option<Bytes> {
        Some(Bytes::from(std::mem::take(&mut self.held))).filter(|rest| !rest.is_empty())
    }

    fn relative(&mut self, line: &[u8]) -> Option<Vec<u8>> {
        let value = line.strip_prefix(b"data:")?;
        self.left = 0;
        let path = own_path(value.trim_ascii(), &self.upstream)?;
        Some([b"data: ", path.as_bytes(), &line[line.len() - 1..]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_address_is_dropped_wherever_the_stream_is_cut() {
        let stream = |url: &str| {
            format!(
                ": hi\r\nevent: endpoint\r\ndata: {url}\r\n\r\ndata: http://127.0.0.1:8000/a\n\nda"
            )
        };
        for (sent, expected) in [
            ("http://127.0.0.1:8000/message?sessionId=1", "/message?sessionId=1"),
            ("http://localhost:8000/message", "/message"),
            ("http://127.0.0.1:9000/message", "http://127.0.0.1:9000/message"),
            ("http://127.0.0.1:8000//other.example/", "http://127.0.0.1:8000//other.example/"),
            ("/message", "/message"),
        ] {
            for size in 1..stream(sent).len() {
                let mut event = EndpointEvent::of("http://127.0.0.1:8000/sse".parse().unwrap());
                let sent = stream(sent);
                let passed = sent.as_bytes().chunks(size).map(|it| event.pass(it.to_vec().into()));
                assert_eq!(
                    String::from_utf8(Vec::from_iter(passed).concat()).unwrap(),
                    stream(expected)
                );
            }
        }
    }
}
