//! The optional facts that a call may or may not carry.

use uptake_schemas::STATELESS;

/// A fact about a call that depends on how the server is instrumented. Its name in snake case is
/// the value of the filters `has` and `lacks`, and a row of `uptake doctor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CallField {
    Tool,
    Outcome,
    DurationMs,
    ClientName,
    SessionId,
    UserId,
    TenantId,
    TokenId,
    RequestId,
    Arguments,
    Approval,
    ServerVersion,
    Tier,
    Environment,
    ResultBytes,
}

impl CallField {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// SQL that is true of a call or a rollup that carries the field.
    pub fn sql(self) -> String {
        match self {
            Self::Outcome => "errors_visible".into(),
            Self::ClientName => "client IS NOT NULL".into(),
            // The stateless protocol has no sessions, so such a call lacks nothing.
            Self::SessionId => {
                format!("has_session OR protocol_version >= '{STATELESS}'")
            }
            Self::UserId => "has_user OR had_user".into(),
            Self::TokenId => "has_token OR had_token".into(),
            Self::Arguments => "has_arguments AND has_arguments_hash".into(),
            Self::TenantId => "has_tenant".into(),
            Self::RequestId => "has_request_id".into(),
            Self::DurationMs => "has_duration".into(),
            Self::ResultBytes => "has_size".into(),
            Self::Tier => "tier <> 'unclassified'".into(),
            column => format!("{} IS NOT NULL", column.name()),
        }
    }
}
