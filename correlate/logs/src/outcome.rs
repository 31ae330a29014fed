//! How a request ended, according to the gateway.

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

    /// Reads an HTTP status or its reason phrase, a JSON-RPC code, or a word such as `ok`.
    pub(crate) fn of_status(text: &str) -> Option<Self> {
        let text = last_attempt(text);
        match text.split([' ', '.', ',']).next().unwrap_or(text).parse() {
            Ok(code) => Self::of_code(code),
            Err(_) => Self::of_word(&normal(text)),
        }
    }

    fn of_code(code: i32) -> Option<Self> {
        Some(match code {
            100..400 => Self::Answered,
            408 | 504 => Self::TimedOut,
            499 => Self::HungUp,
            400..500 => Self::Denied,
            0 | 502 | 503 => Self::Unreachable,
            500..600 | ..0 => Self::Failed,
            _ => return None,
        })
    }

    fn of_word(word: &str) -> Option<Self> {
        Some(match word {
            "ok" | "success" | "succeeded" | "successful" | "completed" | "true" => Self::Ok,
            "allow" | "allowed" | "created" | "accepted" | "no_content" => Self::Answered,
            "fail" | "failed" | "failure" | "false" | "cancelled" | "canceled" | "aborted"
            | "not_implemented" => Self::Failed,
            "bad_request" | "not_found" | "method_not_allowed" | "not_acceptable"
            | "payload_too_large" | "too_many_requests" => Self::Denied,
            "client_closed_request" => Self::HungUp,
            _ if word.contains("error") => Self::of_error(word),
            _ => Some(Self::of_error(word)).filter(|&outcome| outcome != Self::Failed)?,
        })
    }

    /// Reads a cell that may hold either a status or the text of a tool's answer. A long text counts
    /// only if it opens as a failure does, as in `Error: …` or `502 Bad Gateway (…)`.
    pub(crate) fn of_result(text: &str) -> Option<Self> {
        const MAX_STATUS_WORDS: usize = 4;
        if text.starts_with(['{', '[']) {
            return None;
        }
        let (opening, words) =
            (text.split([':', '(', ';']).next().unwrap_or(text).trim(), normal(text));
        // "500 Internal Server Error" is a status, and "500 orders" is an answer.
        let is_count = opening.split_once(' ').is_some_and(|(number, phrase)| {
            number.parse::<u32>().is_ok() && Self::of_word(&normal(phrase)).is_none()
        });
        // "No route to host" is a status, and "No errors found" is an answer.
        let is_negation = words.starts_with("no_")
            && !["no_content", "no_healthy", "no_route_to_host"]
                .iter()
                .any(|it| words.starts_with(it));
        if is_count || is_negation {
            return None;
        }
        if text.split_whitespace().count() <= MAX_STATUS_WORDS && !text.contains(':') {
            return Self::of_status(text);
        }
        let is_status = opening.split_whitespace().count() <= MAX_STATUS_WORDS;
        match Self::of_status(opening).filter(|outcome| is_status && outcome.is_failure()) {
            Some(Self::Failed) => Some(Self::of_error(text)),
            None if words.starts_with("failed_to_") => Some(Self::of_error(text)),
            other => other,
        }
    }

    pub(crate) fn of_success(text: &str) -> Option<Self> {
        match &*text.to_lowercase() {
            "true" | "t" | "yes" | "1" => Some(Self::Ok),
            "false" | "f" | "no" | "0" => Some(Self::Failed),
            _ => None,
        }
    }

    /// Classifies an error message. A fault of the connection is tested before a refusal, because
    /// "connection rejected" is not a refusal of the caller.
    pub(crate) fn of_error(text: &str) -> Self {
        const TIMEOUT: &[&str] = &["timeout", "timed_out", "deadline"];
        const CONNECTION: &[&str] = &[
            "connection_re",
            "connecterror",
            "connect_error",
            "failed_to_connect",
            "could_not_connect",
            "could_not_reach",
            "dns_error",
            "no_route_to_host",
            "no_healthy",
            "bad_gateway",
        ];
        const REFUSAL: &[&str] = &[
            "denied",
            "deny",
            "forbidden",
            "blocked",
            "unauthori",
            "rate_limit",
            "throttl",
            "rejected",
        ];
        const OUTAGE: &[&str] = &["unreachable", "unavailable"];
        let text = normal(text);
        let kinds = [
            (TIMEOUT, Self::TimedOut),
            (CONNECTION, Self::Unreachable),
            (REFUSAL, Self::Denied),
            (OUTAGE, Self::Unreachable),
        ];
        let found =
            kinds.into_iter().find(|(words, _)| words.iter().any(|word| text.contains(word)));
        found.map_or(Self::Failed, |(_, outcome)| outcome)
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

/// The last of the statuses that nginx lists after a retry, as in `502, 200`. It is what the client got.
fn last_attempt(text: &str) -> &str {
    let is_code = |part: &&str| part.len() == 3 && part.bytes().all(|byte| byte.is_ascii_digit());
    let mut attempts = text.split([',', ':']).map(str::trim);
    if attempts.clone().all(|part| is_code(&part)) {
        attempts.next_back().unwrap_or(text)
    } else {
        text
    }
}
