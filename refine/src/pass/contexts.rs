//! Gathers what a pass's new spans say about their sessions.

use std::sync::Arc;

use foldhash::HashMap;
use uptake_schemas::{Context, Field, Interval, Timestamp};

use crate::rules::observed::Observed;

/// What a span says about its session. Most spans repeat what an earlier one said.
#[derive(PartialEq, Eq, Hash)]
struct ContextKey<'a> {
    server: &'a Arc<str>,
    session_id: &'a str,
    client_name: Option<&'a str>,
    client_version: Option<&'a str>,
    user_id: Option<&'a str>,
    tenant_id: Option<&'a str>,
    /// Spans join only within a UTC day, so that each day can be rebuilt on its own.
    day: Timestamp,
}

/// Each context, and the time from the first span that gave it to the last.
#[derive(Default)]
pub(super) struct NewContexts<'a>(HashMap<ContextKey<'a>, Interval>);

impl<'a> NewContexts<'a> {
    pub fn add(&mut self, observed: &Observed<'a>) {
        let Some(session_id) = observed.get(Field::SessionId) else { return };
        let [client_name, user_id, tenant_id] =
            [Field::ClientName, Field::UserId, Field::TenantId].map(|field| observed.get(field));
        if client_name.or(user_id).or(tenant_id).is_none() {
            return;
        }
        let key = ContextKey {
            server: &observed.span.service,
            session_id,
            client_name,
            client_version: client_name.and(observed.get(Field::ClientVersion)),
            user_id,
            tenant_id,
            day: observed.span.time.utc_midnight(),
        };
        let time = Interval::at(observed.span.time);
        self.0.entry(key).and_modify(|known| *known = known.hull(time)).or_insert(time);
    }

    /// The rows for the `contexts` table, in order of time.
    pub fn into_rows(self) -> Vec<Context> {
        let row = |(key, time): (ContextKey, Interval)| Context {
            server: key.server.clone(),
            session_id: key.session_id.into(),
            client_name: key.client_name.map(Into::into),
            client_version: key.client_version.map(Into::into),
            user_id: key.user_id.map(Into::into),
            tenant_id: key.tenant_id.map(Into::into),
            time: time.first,
            last_time: time.last,
        };
        let mut rows = Vec::from_iter(self.0.into_iter().map(row));
        rows.sort_unstable_by(|one, other| one.time.cmp(&other.time).then_with(|| one.cmp(other)));
        rows
    }
}
