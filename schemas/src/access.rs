//! Who may do what in a project.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

string_enum! {
    /// What a token is for. `admin` includes `read`, and neither includes `ingest`.
    Scope { Ingest, Read, Admin }
}

string_enum!(Role { Viewer, Admin });

const GROUP: &str = "group:";

/// A project member: an e-mail address, or `group:NAME`. Neither can be mistaken for the other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Principal(String);

impl Principal {
    pub fn group(name: &str) -> Self {
        Self(format!("{GROUP}{name}"))
    }

    /// Parses an e-mail address. Only ASCII is lower-cased, so that a character such as the Kelvin
    /// sign cannot become the `k` of another person's address.
    pub fn email(address: &str) -> Option<Self> {
        let is_odd = |letter: char| {
            letter.is_whitespace() || letter.is_control() || ":,;<>*".contains(letter)
        };
        let (name, domain) = address.split_once('@')?;
        let is_whole = !name.is_empty() && !domain.is_empty() && !address.contains(is_odd);
        is_whole.then(|| Self(address.to_ascii_lowercase()))
    }
}

impl FromStr for Principal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let principal = match text.trim().split_at_checked(GROUP.len()) {
            Some((start, name)) if start.eq_ignore_ascii_case(GROUP) => {
                (!name.is_empty()).then(|| Self::group(name.trim()))
            }
            _ => Self::email(text.trim()),
        };
        principal.ok_or("write one e-mail address, or group:NAME")
    }
}

impl TryFrom<String> for Principal {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_cannot_pass_for_a_group_or_for_another_address() {
        assert_eq!(" QA@Acme.example ".parse().ok(), Principal::email("qa@acme.example"));
        assert_eq!("Group: Ops@acme".parse(), Ok(Principal::group("Ops@acme")));
        assert_eq!(Principal::email("group:ops@acme"), None);
        assert_ne!(Principal::email("\u{212a}@acme.example"), Principal::email("k@acme.example"));
        for text in ["ops", "group: ", "@acme.example", "a@acme.example, b@acme.example"] {
            assert!(text.parse::<Principal>().is_err(), "{text}");
        }
    }
}
