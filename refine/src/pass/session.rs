//! Session inheritance: a call with no client, user or tenant takes the value from its session.
//!
//! The `contexts` table holds what individual spans said about each session, so it only grows. A
//! call inherits a value only if no other value covers the call's time, because a session id that
//! several users share identifies nobody.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use uptake_schemas::{Call, CompactString, Context, Interval, Table};
use uptake_store::{DataFile, Overlay, StoreError, TableSnapshot};

use crate::pass::index::{Indexes, Key, hash};
use crate::pass::tables::{append, files_in, update};
use crate::rules::horizon::{covered_by, inheritable};

/// The columns of `calls` that [`inherit`] fills.
const INHERITED: [&str; 4] = ["client_name", "client_version", "user_id", "tenant_id"];

/// A server and a session id.
type Session<'a> = (&'a str, &'a str);

/// The fields and time range to look up for one session.
struct Wanted {
    hash: u64,
    fields: i32,
    time: Interval,
}

#[derive(Default)]
struct Sessions<'a>(HashMap<Session<'a>, Wanted>);

impl<'a> Sessions<'a> {
    fn want(&mut self, session: Session<'a>, fields: i32, time: Interval) {
        let new = || Wanted { hash: hash(session.1.as_bytes()), fields, time };
        let wanted = self.0.entry(session).or_insert_with(new);
        wanted.fields |= fields;
        wanted.time = wanted.time.hull(time);
    }

    fn hashes_in(&self, file: &DataFile, time: Interval) -> Vec<u64> {
        let wanted = self.0.iter().filter(|((server, _), wanted)| {
            wanted.time.overlaps(time) && has_fields(file, server, wanted.fields)
        });
        wanted.map(|(_, wanted)| wanted.hash).collect()
    }

    fn time(&self) -> Option<Interval> {
        self.0.values().map(|wanted| wanted.time).reduce(Interval::hull)
    }

    /// The stored contexts that can cover the wanted times.
    async fn contexts(
        &self,
        tables: &TableSnapshot,
        indexes: &mut Indexes,
    ) -> Result<KnownContexts, StoreError> {
        let mut found = KnownContexts::default();
        let Some(time) = self.time() else { return Ok(found) };
        for file in tables.files(Table::Contexts).filter(|it| inheritable(it.time).overlaps(time)) {
            let hashes = self.hashes_in(file, inheritable(file.time));
            let rows = indexes.find::<Context>(tables, file, Key::Session, hashes).await?;
            rows.into_iter().for_each(|(_, context)| found.add(context));
        }
        Ok(found)
    }
}

/// Some contexts, by server and then by session id.
#[derive(Default)]
struct KnownContexts(HashMap<Arc<str>, HashMap<CompactString, Vec<Context>>>);

impl KnownContexts {
    fn add(&mut self, context: Context) {
        let of_server = self.0.entry(context.server.clone()).or_default();
        of_server.entry(context.session_id.clone()).or_default().push(context);
    }

    fn of(&self, (server, session_id): Session) -> &[Context] {
        self.0.get(server).and_then(|it| it.get(session_id)).map_or(&[], Vec::as_slice)
    }
}

fn has_fields(file: &DataFile, server: &str, fields: i32) -> bool {
    file.summary.session_fields.get(server).is_some_and(|held| held & fields != 0)
}

/// Whether this is a contexts file that names clients. A session usually names its client once and
/// its user on every call, so its calls lack only the client. The few contexts with a client are
/// therefore stored in separate files, and a search can skip the rest.
pub(crate) fn offers_clients(file: &DataFile) -> bool {
    file.table == Table::Contexts
        && file.summary.session_fields.values().any(|held| held & Context::CLIENT != 0)
}

fn session_of_context(context: &Context) -> Session<'_> {
    (&context.server, &context.session_id)
}

fn session_of_call(call: &Call) -> Option<Session<'_>> {
    Some((
        call.server.as_deref().filter(|_| call.session_fields != 0)?,
        call.session_id.as_deref()?,
    ))
}

fn say_the_same(one: &Context, other: &Context) -> bool {
    (&one.server, &one.session_id, &one.user_id, &one.tenant_id)
        == (&other.server, &other.session_id, &other.user_id, &other.tenant_id)
        && (&one.client_name, &one.client_version) == (&other.client_name, &other.client_version)
}

/// Stores new contexts, and redoes the stored calls that they cover for the first time.
pub(crate) async fn learn(
    tables: &mut Overlay,
    indexes: &mut Indexes,
    contexts: Vec<Context>,
) -> Result<(), StoreError> {
    let newly_covered = newly_covered(tables, indexes, &contexts).await?;
    for with_client in [true, false] {
        append(tables, contexts.iter().filter(|it| it.client_name.is_some() == with_client))
            .await?;
    }

    let Some(time) = newly_covered.time() else { return Ok(()) };
    for file in files_in(tables, Table::Calls, time) {
        let hashes = newly_covered.hashes_in(&file, file.time);
        let found = indexes.find::<Call>(tables, &file, Key::Session, hashes).await?;
        let mut calls: Vec<_> = found.iter().map(|(_, call)| call.clone()).collect();
        inherit(tables, indexes, &mut calls).await?;
        let changed = found.into_iter().zip(calls).filter(|((_, old), new)| old != new);
        update(tables, &file, &INHERITED, changed.map(|((number, _), new)| (number, new))).await?;
    }
    Ok(())
}

/// Finds the sessions and times that these contexts cover for the first time. A busy session
/// repeats its context on every span, which adds only future time that has no calls yet.
async fn newly_covered<'a>(
    tables: &TableSnapshot,
    indexes: &mut Indexes,
    contexts: &'a [Context],
) -> Result<Sessions<'a>, StoreError> {
    let Some(time) = contexts.iter().map(covered_by).reduce(Interval::hull) else {
        return Ok(Sessions::default());
    };
    let files = files_in(tables, Table::Calls, time);
    let is_useful = |context: &&Context| {
        files.iter().any(|file| {
            file.time.overlaps(covered_by(context))
                && has_fields(file, &context.server, context.fields())
        })
    };
    let useful: Vec<_> = contexts.iter().filter(is_useful).collect();
    let mut sessions = Sessions::default();
    for context in &useful {
        // Only identical contexts matter, so one with a client can skip the files without clients.
        let fields = if context.client_name.is_some() { Context::CLIENT } else { context.fields() };
        sessions.want(session_of_context(context), fields, covered_by(context));
    }
    let known = sessions.contexts(tables, indexes).await?;

    let mut newly = Sessions::default();
    for context in useful {
        let session = session_of_context(context);
        let same = known.of(session).iter().filter(|it| say_the_same(it, context));
        for part in covered_by(context).without(&Interval::union(same.map(covered_by).collect())) {
            newly.want(session, context.fields(), part);
        }
    }
    Ok(newly)
}

/// Sets each field that a call inherits from its session, or clears it if there is no single value.
pub(crate) async fn inherit(
    tables: &TableSnapshot,
    indexes: &mut Indexes,
    calls: &mut [Call],
) -> Result<(), StoreError> {
    let mut offered = HashMap::<&str, i32>::default();
    for (server, fields) in tables.files(Table::Contexts).flat_map(|it| &it.summary.session_fields)
    {
        *offered.entry(server).or_default() |= fields;
    }
    let can_inherit = |call: &&mut Call| {
        let offered = call.server.as_deref().and_then(|server| offered.get(server));
        offered.is_some_and(|fields| fields & call.session_fields != 0)
    };
    let calls = Vec::from_iter(calls.iter_mut().filter(can_inherit));
    let mut sessions = Sessions::default();
    for call in &calls {
        if let Some(session) = session_of_call(call) {
            sessions.want(session, call.session_fields, Interval::at(call.time));
        }
    }
    let contexts = sessions.contexts(tables, indexes).await?;

    for call in calls {
        let Some(session) = session_of_call(call) else { continue };
        let known = contexts.of(session);
        let (time, fields) = (call.time, call.session_fields);
        // Behind a gateway, tenants may share a session. What one of them said is nothing to another.
        let own_tenant = call.tenant_id.clone().filter(|_| fields & Context::TENANT == 0);
        let is_foreign = |context: &Context| {
            own_tenant.is_some() && context.tenant_id.is_some() && own_tenant != context.tenant_id
        };
        let covering = || {
            known
                .iter()
                .filter(|context| covered_by(context).contains(time) && !is_foreign(context))
        };
        if fields & Context::CLIENT != 0 {
            call.client_name = only(covering().map(|context| &context.client_name));
            let versions = covering().map(|context| &context.client_version);
            call.client_version = call.client_name.as_ref().and(only(versions));
        }
        if fields & Context::USER != 0 {
            call.user_id = only(covering().map(|context| &context.user_id));
        }
        if fields & Context::TENANT != 0 {
            call.tenant_id = only(covering().map(|context| &context.tenant_id));
        }
    }
    Ok(())
}

fn only<'a>(values: impl Iterator<Item = &'a Option<CompactString>>) -> Option<CompactString> {
    values.flatten().all_equal_value().ok().cloned()
}
