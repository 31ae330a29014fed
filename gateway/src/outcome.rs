//! How a request ended, as the gateway tells it.

use crate::mapping::normal;

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    #[default]
    Unknown,
    Ok,
    /// An HTTP success, which may still carry a tool's error.
    Answered,
    /// A refusal of the caller, or any other HTTP 4xx.
    Denied,
    TimedOut,
    /// The client closed its connection before any answer.
    HungUp,
    /// The gateway could not reach the server, or lost it.
    Unreachable,
    Failed,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Unknown | Self::Ok | Self::Answered)
    }

    /// An HTTP status, a JSON-RPC code or a word.
    pub(crate) fn of_status(text: &str) -> Option<Self> {
        Some(
            match text
                .parse::<i32>()
                .or_else(|_| text.split([' ', '.', ',']).next().unwrap_or(text).parse())
            {
                Ok(100..400) => Self::Answered,
                Ok(408 | 504) => Self::TimedOut,
                Ok(499) => Self::HungUp,
                Ok(400..500) => Self::Denied,
                Ok(0 | 502 | 503) => Self::Unreachable,
                Ok(500..600 | ..0) => Self::Failed,
                Ok(_) => return None,
                Err(_) => match &*normal(text) {
                    "ok" | "success" | "succeeded" | "successful" | "completed" | "true" => {
                        Self::Ok
                    }
                    "allow" | "allowed" => Self::Answered,
                    "fail" | "failed" | "failure" | "false" | "cancelled" | "canceled"
                    | "aborted" => Self::Failed,
                    word if word.contains("error") => Self::of_error(word),
                    word => Some(Self::of_error(word)).filter(|&it| it != Self::Failed)?,
                },
            },
        )
    }

    pub(crate) fn of_success(text: &str) -> Option<Self> {
        match &*text.to_lowercase() {
            "true" | "t" | "yes" | "1" => Some(Self::Ok),
            "false" | "f" | "no" | "0" => Some(Self::Failed),
            _ => None,
        }
    }

    pub(crate) fn of_error(text: &str) -> Self {
        let text = normal(text);
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        if says(&["timeout", "timed_out", "deadline"]) {
            Self::TimedOut
        } else if says(&[
            "denied",
            "deny",
            "forbidden",
            "blocked",
            "unauthori",
            "rate_limit",
            "throttl",
            "rejected",
        ]) {
            Self::Denied
        } else if says(&[
            "connection_re",
            "connecterror",
            "connect_error",
            "failed_to_connect",
            "dns_error",
            "no_route_to_host",
            "unreachable",
            "no_healthy",
            "unavailable",
        ]) {
            Self::Unreachable
        } else {
            Self::Failed
        }
    }

    /// Envoy's response flags, which also show a failure after the status was sent.
    pub(crate) fn of_flags(flags: &str, status: Option<Self>) -> Option<Self> {
        flags.split(',').find_map(|flag| match flag {
            "UT" | "SI" | "DT" | "UMSDR" => Some(Self::TimedOut),
            "UF" | "UH" | "UC" | "UR" | "UO" | "URX" | "NC" | "UPE" => Some(Self::Unreachable),
            "UAEX" | "RL" | "NR" => Some(Self::Denied),
            // Clients also close a stream once they have its answer.
            "DC" | "DR" if status != Some(Self::Answered) => Some(Self::HungUp),
            _ => None,
        })
    }
}
