//! What calls can be grouped and filtered by.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A property of a call that figures can be broken down by.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantNames,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[schemars(rename = "Key")]
pub enum Dimension {
    Tool,
    Client,
    ClientName,
    Audience,
    Tier,
    Tenant,
    Server,
    Environment,
    Day,
    Week,
    Hour,
    Minute,
    User,
    Status,
    Cause,
    ErrorType,
    ErrorCode,
    ErrorMessage,
    FailedDependency,
    ClientVersion,
    ServerVersion,
    ProtocolVersion,
    Transport,
    Session,
    /// The user, else the token.
    Caller,
    Approval,
    Emitter,
}

impl Dimension {
    /// The dimension's value, as SQL over calls.
    pub fn sql(self) -> String {
        match self {
            Self::Tool => "plan_tool".into(),
            Self::Tenant => "tenant_id".into(),
            Self::User => "user_id".into(),
            Self::Session => "session_id".into(),
            Self::Caller => "coalesce(user_id, lone_token_id)".into(),
            Self::Day => "local_day(time)".into(),
            Self::Week => "local_week(time)".into(),
            Self::Hour => "local_hour(time)".into(),
            Self::Minute => "local_minute(time)".into(),
            same_name => same_name.to_string(),
        }
    }

    /// Whether callers choose the values freely, so that there can be any number of them.
    pub fn is_name(self) -> bool {
        matches!(self, Self::Tool | Self::Client | Self::ClientName | Self::ClientVersion)
    }

    /// Whether the daily rollups of all callers have it.
    pub fn is_in_rollups(self) -> bool {
        !matches!(self, Self::Tenant | Self::User | Self::Session | Self::Caller)
            && !self.is_below_a_day()
    }

    pub(crate) fn is_in_all_rollups(self) -> bool {
        use Dimension::*;
        matches!(
            self,
            Server | Environment | ServerVersion | Client | ClientName | Audience | Day | Week
        )
    }

    /// Whether it depends on the call's tool alone.
    pub(crate) fn is_of_tools(self) -> bool {
        matches!(self, Self::Tool | Self::Tier)
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Day | Self::Week) || self.is_below_a_day()
    }

    pub fn is_below_a_day(self) -> bool {
        matches!(self, Self::Hour | Self::Minute)
    }
}
