//! How a request ended.

use hyper::StatusCode;
use opentelemetry::trace::Status;
use serde_json::Value;
use uptake_conventions::{Cause, mask};

use super::approval::elicitations_in;
use super::request::Attributes;
use crate::read::short;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    /// The server stopped to ask for input. The client will make the request again.
    Interim {
        /// It asks the user to fill in a form.
        asks_user: bool,
        /// The keys of its requests to open a URL.
        url_requests: Vec<String>,
    },
    ToolError {
        code: Option<String>,
        message: String,
    },
    RpcError {
        code: String,
        message: String,
    },
    /// An HTTP error with no response in it.
    Refused(StatusCode),
    /// No response came. Holds the `error.type` and the cause.
    Broken(&'static str, Cause),
    /// A response may have come, but the tap did not see it.
    Unseen,
}

pub(super) const CANCELLED: Outcome = Outcome::Broken("cancelled", Cause::Caller);
pub(super) const TIMEOUT: Outcome = Outcome::Broken("timeout", Cause::Server);
pub(super) const DISCONNECTED: Outcome = Outcome::Broken("disconnected", Cause::Caller);
/// The client closed its stream on the stateless revision. The cause is unknown, because a client
/// does that both to cancel and to give up on a hung tool.
pub(super) const STREAM_CLOSED: Outcome = Outcome::Broken("disconnected", Cause::Unknown);
pub(super) const NO_RESPONSE: Outcome = Outcome::Broken("no_response", Cause::Server);
pub(super) const PROXY_STOPPED: Outcome = Outcome::Broken("proxy_stopped", Cause::Unknown);
pub(super) const UNREACHABLE: Outcome = Outcome::Broken("unreachable", Cause::Server);

/// With this error, MCP 2025-11-25 asks the user to open a URL. The client then calls again.
const URL_ELICITATION_REQUIRED: i64 = -32042;

fn masked(message: &Value) -> String {
    mask::text(message.as_str().unwrap_or_default())
}

impl Outcome {
    pub fn of_response(result: &Value, error: &Value) -> Self {
        if error["code"] == URL_ELICITATION_REQUIRED {
            Self::Interim { asks_user: false, url_requests: vec![String::new()] }
        } else if !error.is_null() {
            let code = short(&error["code"]).unwrap_or_else(|| "_OTHER".into());
            Self::RpcError { code, message: masked(&error["message"]) }
        } else if result["resultType"] == "input_required" {
            Self::Interim {
                asks_user: !elicitations_in(result, false).is_empty(),
                url_requests: elicitations_in(result, true),
            }
        } else if result["isError"] == true {
            let message = masked(&result["content"][0]["text"]);
            Self::ToolError { code: mask::error_code(result), message }
        } else {
            Self::Succeeded
        }
    }

    /// The outcome of a cancellation. The SDKs also cancel when their own deadline passes, and say
    /// so in the reason.
    pub fn of_cancellation(params: &Value) -> Self {
        let reason = params["reason"].as_str().unwrap_or_default().to_lowercase();
        if reason.contains("timed out") || reason.contains("timeout") { TIMEOUT } else { CANCELLED }
    }

    /// The outcome of a task. `None` while it runs, or while its result has not been fetched.
    pub fn of_task(task: &Value) -> Option<Self> {
        let has_response = task["result"].is_object() || task["error"].is_object();
        match task["status"].as_str()? {
            "cancelled" => Some(CANCELLED),
            "completed" if has_response => Some(Self::of_response(&task["result"], &Value::Null)),
            "failed" => Some(match Self::of_response(&task["result"], &task["error"]) {
                Self::Succeeded => {
                    Self::ToolError { code: None, message: masked(&task["statusMessage"]) }
                }
                failure => failure,
            }),
            _ => None,
        }
    }

    pub fn describe(self, attributes: &mut Attributes) -> Status {
        let (error_type, message) = match self {
            Self::Succeeded => return Status::Unset,
            Self::Interim { asks_user, url_requests } => {
                attributes.set("uptake.result_type", Some("input_required"));
                attributes.set(
                    "uptake.approval_requested",
                    (asks_user || !url_requests.is_empty()).then_some(asks_user),
                );
                return Status::Unset;
            }
            Self::Unseen => {
                attributes.set("uptake.outcome_seen", Some(false));
                return Status::Unset;
            }
            Self::ToolError { code, message } => {
                attributes.set("uptake.error.code", code);
                ("tool_error".into(), message)
            }
            Self::RpcError { code, message } => {
                attributes.set("rpc.response.status_code", Some(code.clone()));
                (code, message)
            }
            Self::Refused(status) => (status.as_str().into(), String::new()),
            Self::Broken(error_type, cause) => {
                attributes.set("uptake.error.cause", Some(cause.as_str()));
                (error_type.into(), String::new())
            }
        };
        attributes.set("error.type", Some::<String>(error_type));
        Status::error(message)
    }
}
