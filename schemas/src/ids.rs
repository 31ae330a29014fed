//! The types of trace, span and project ids.

use std::fmt;
use std::str::FromStr;

use crate::column::Text;

macro_rules! hex_id {
    ($name:ident, $bytes:literal) => {
        /// An id that is stored and shown as lower-case hex.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $bytes]);

        impl $name {
            /// Returns `None` for an id that OpenTelemetry considers invalid: the wrong length, or
            /// all zeros.
            pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().filter(|id| *id != [0; $bytes]).map(Self)
            }

            pub fn to_hex(self) -> [u8; 2 * $bytes] {
                let mut text = [0; 2 * $bytes];
                const_hex::encode_to_slice(self.0, &mut text).expect("two digits for each byte");
                text
            }
        }

        impl Text for $name {
            fn with_text(&self, write: impl FnOnce(&str)) {
                write(const_hex::Buffer::<$bytes>::new().format(&self.0))
            }

            fn from_text(text: &str) -> Option<Self> {
                const_hex::decode_to_array(text).ok().map(Self)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&const_hex::encode(self.0))
            }
        }
    };
}

hex_id!(TraceId, 16);
hex_id!(SpanId, 8);

/// A project's name. It is safe as one segment of a path or a URL.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(try_from = "String")]
pub struct ProjectId(String);

impl TryFrom<String> for ProjectId {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}

impl FromStr for ProjectId {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        if !(1..=64).contains(&name.len()) || !name.chars().all(allowed) {
            return Err("a project name is 1 to 64 letters, digits, `-` and `_`");
        }
        // Some file systems ignore case, so project names are case-insensitive everywhere.
        Ok(Self(name.to_ascii_lowercase()))
    }
}

impl Default for ProjectId {
    fn default() -> Self {
        Self("default".into())
    }
}

impl fmt::Display for ProjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
