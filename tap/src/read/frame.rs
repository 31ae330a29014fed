//! Assembles one message from chunks, in bounded memory.
//!
//! A huge message must still be counted, and its `id` or `isError` may come last. So a long value
//! is hashed as it streams by, and a short string takes its place.

use sha2::{Digest, Sha256};

pub(crate) const LONGEST_VALUE: usize = 1 << 20;
const LONGEST_FRAME: usize = 4 * LONGEST_VALUE;

/// The keys whose objects are kept. Only the values inside them may be replaced by a hash.
const SPINE: [&[u8]; 3] = [b"\"params\"", b"\"result\"", b"\"error\""];

#[derive(Debug, Default)]
pub(crate) struct Frame {
    pub json: Vec<u8>,
    /// How many bytes shorter `json` is than the original message.
    pub elided: usize,
}

#[derive(Default)]
pub(crate) struct Gather {
    frame: Frame,
    /// The JSON scanner, which starts only once the message is long.
    scan: Option<Box<Scan>>,
    is_lost: bool,
}

#[derive(Default)]
struct Scan {
    in_string: bool,
    is_escaped: bool,
    /// The last key was in [`SPINE`], so the next value is kept if it is an object.
    after_spine_key: bool,
    value: Option<Leaf>,
}

#[derive(Default)]
struct Leaf {
    start: usize,
    depth: usize,
    hashed: Option<Sha256>,
}

impl Gather {
    pub fn push(&mut self, bytes: &[u8]) {
        if self.is_lost {
            return;
        }
        if self.scan.is_none() && self.frame.json.len() + bytes.len() <= LONGEST_VALUE {
            return self.frame.json.extend_from_slice(bytes);
        }
        let unscanned =
            if self.scan.is_none() { std::mem::take(&mut self.frame.json) } else { Vec::new() };
        let scan = self.scan.get_or_insert_default();
        unscanned.iter().chain(bytes).for_each(|&byte| scan.take(byte, &mut self.frame));
        if self.frame.json.len() > LONGEST_FRAME {
            self.is_lost = self.frame.json.trim_ascii_start().starts_with(b"{")
                || self.frame.json.trim_ascii_start().starts_with(b"[");
            // Text that is not JSON was never a message, so it does not count as lost.
            self.frame = Frame { json: b"?".into(), elided: 0 };
        }
    }

    /// Returns the message, or `None` if it was too long even without its long values.
    pub fn finish(&mut self) -> Option<Frame> {
        let Self { frame, is_lost, .. } = std::mem::take(self);
        (!is_lost).then_some(frame)
    }

    pub fn is_empty(&self) -> bool {
        self.frame.json.is_empty()
    }
}

impl Scan {
    fn take(&mut self, byte: u8, frame: &mut Frame) {
        if self.in_string {
            self.in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
        } else {
            self.in_string = byte == b'"';
            self.follow_structure(byte, frame);
        }
        frame.json.push(byte);
        if let Some(leaf) = &mut self.value
            && frame.json.len() - leaf.start > LONGEST_VALUE
        {
            leaf.hash_rest(frame);
        }
    }

    fn follow_structure(&mut self, byte: u8, frame: &mut Frame) {
        if !byte.is_ascii_whitespace() && std::mem::take(&mut self.after_spine_key) && byte == b'{'
        {
            self.value = None;
            return;
        }
        match (&mut self.value, byte) {
            (None, b':') => {
                let before = frame.json.trim_ascii_end();
                self.after_spine_key = SPINE.iter().any(|key| before.ends_with(key));
                self.value = Some(Leaf { start: frame.json.len() + 1, ..Leaf::default() });
            }
            (Some(leaf), b',' | b'}') if leaf.depth == 0 => {
                if leaf.hashed.is_some() {
                    let hash = hex::encode(leaf.hash_rest(frame).finalize_reset());
                    frame.json.extend(format!("\"{hash}\"").bytes());
                    frame.elided -= hash.len() + 2;
                }
                self.value = None;
            }
            (Some(leaf), b'{' | b'[') => leaf.depth += 1,
            (Some(leaf), b'}' | b']') => leaf.depth = leaf.depth.saturating_sub(1),
            _ => {}
        }
    }
}

impl Leaf {
    fn hash_rest(&mut self, frame: &mut Frame) -> &mut Sha256 {
        let hashed = self.hashed.get_or_insert_default();
        hashed.update(&frame.json[self.start..]);
        frame.elided += frame.json.len() - self.start;
        frame.json.truncate(self.start);
        hashed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_huge_message_keeps_its_id_outcome_and_size() {
        let text = "\\\"},{".repeat(LONGEST_VALUE / 2);
        let result = json!({"content": [{"text": text}], "isError": true});
        let message =
            serde_json::to_vec_pretty(&json!({"result": {"result": result}, "id": 7})).unwrap();
        let mut gather = Gather::default();
        message.chunks(70_001).for_each(|chunk| gather.push(chunk));
        let frame = gather.finish().unwrap();
        let kept: Value = serde_json::from_slice(&frame.json).unwrap();
        assert_eq!([&kept["id"], &kept["result"]["result"]["isError"]], [&json!(7), &json!(true)]);
        assert!(frame.json.len() < 200);
        assert_eq!(frame.json.len() + frame.elided, message.len());
    }
}
