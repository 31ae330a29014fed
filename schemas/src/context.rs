//! The row of the `contexts` table: what spans said about a session.

use std::sync::Arc;

use crate::{CompactString, Interval, Timestamp};

row! {
    /// What spans between `time` and `last_time` said about one session.
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
    Context in Contexts {
        server: Arc<str>,
        session_id: CompactString,
        client_name: Option<CompactString>,
        client_version: Option<CompactString>,
        user_id: Option<CompactString>,
        tenant_id: Option<CompactString>,
        time: Timestamp,
        last_time: Timestamp,
    }
}

impl Context {
    // The bits of a set of fields, as stored in `Call::session_fields` and in the commit log.
    pub const CLIENT: i32 = 1;
    pub const USER: i32 = 2;
    pub const TENANT: i32 = 4;

    /// The fields that this row gives a value for.
    pub fn fields(&self) -> i32 {
        let bit = |value: &Option<CompactString>, field| if value.is_some() { field } else { 0 };
        bit(&self.client_name, Self::CLIENT)
            | bit(&self.user_id, Self::USER)
            | bit(&self.tenant_id, Self::TENANT)
    }

    /// The time from the first span that gave this context to the last.
    pub fn seen(&self) -> Interval {
        Interval { first: self.time, last: self.last_time }
    }
}
