//! Why a request was refused, and the HTTP and gRPC status of each reason.

use axum::http::StatusCode;
use tonic::Code;
use uptake_otlp::DecodeError;

/// Why a whole request was not stored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum IngestError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("the project is over its limit of {rate} spans a second, so send these again later")]
    TooFast { rate: u64, seconds: u64 },
    #[error(
        "the user ids of the project `{0}` are pseudonymised, and --config does not have that privacy.pseudonym_key"
    )]
    WrongPseudonymKey(uptake_schemas::ProjectId),
    #[error("nothing is served here; send traces to POST /v1/traces, or to the gRPC port")]
    NoSuchRoute,
    #[error("send traces with POST")]
    NotPost,
    #[error("send an ingest token, as in OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20TOKEN")]
    NoToken,
    #[error("the token is unknown or revoked")]
    BadToken,
    #[error("{0}")]
    Forbidden(String),
    #[error("the spans were not stored, so send them again: {0}")]
    Unavailable(String),
}

impl IngestError {
    /// The HTTP and gRPC statuses, which decide whether the sender retries. Over HTTP it retries
    /// only 429, 502, 503 and 504, so answering a passing fault with 500 would lose data.
    pub(crate) fn statuses(&self) -> (StatusCode, Code) {
        match self {
            Self::Decode(DecodeError::Undecodable(_)) => {
                (StatusCode::BAD_REQUEST, Code::InvalidArgument)
            }
            Self::TooFast { .. } => (StatusCode::TOO_MANY_REQUESTS, Code::ResourceExhausted),
            Self::Decode(DecodeError::TooLarge(_)) | Self::Decode(DecodeError::TooMany) => {
                (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted)
            }
            Self::Decode(DecodeError::Unsupported(_)) => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented)
            }
            Self::NoSuchRoute => (StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::NotPost => (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented),
            Self::NoToken | Self::BadToken => (StatusCode::UNAUTHORIZED, Code::Unauthenticated),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, Code::PermissionDenied),
            Self::Unavailable(_) | Self::WrongPseudonymKey(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable)
            }
        }
    }

    pub(crate) fn retry_after_seconds(&self) -> Option<u64> {
        match self {
            Self::TooFast { seconds, .. } => Some(*seconds),
            Self::Unavailable(_) | Self::WrongPseudonymKey(_) => Some(1),
            _ => None,
        }
    }

    pub(crate) fn unavailable(reason: impl ToString) -> Self {
        Self::Unavailable(reason.to_string())
    }
}
