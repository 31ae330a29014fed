//! Erasing users and tenants. Erasure commits a tombstone that every later pass applies, and then
//! rewrites each file that contains the id. Calls are kept and still counted, with [`ERASED`] in
//! place of the caller.

mod scrub;

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use uptake_schemas::{Call, CallArguments, ERASED, Table, TraceId};
use uptake_store::TableSnapshot;

use crate::{RefineError, Refiner};
pub(crate) use scrub::Scrubber;
use scrub::{Kind, has_erased_caller, is_detail, tombstone};

/// The users and tenants to erase.
#[derive(Default)]
pub struct Subject {
    pub users: Vec<String>,
    pub tenants: Vec<String>,
}

impl Subject {
    fn made(&self, call: &Call) -> bool {
        let is_among =
            |ids: &[String], id: Option<&str>| ids.iter().any(|it| Some(it.as_str()) == id);
        is_among(&self.users, call.user_id.as_deref())
            || is_among(&self.tenants, call.tenant_id.as_deref())
    }
}

/// What an erasure covers: the subject's calls, the files rewritten and the ids erased.
#[derive(Default)]
pub struct Erased {
    pub calls: u64,
    pub files: u64,
    /// The requested ids, plus the users, tokens and names that belong only to the subject.
    pub ids: Vec<String>,
}

impl Refiner {
    /// Previews an erasure: counts the subject's calls and lists the ids to erase.
    pub async fn find(&mut self, subject: &Subject) -> Result<Erased, RefineError> {
        let (calls, ids) = self.ids_of(subject).await?;
        Ok(Erased { calls, files: 0, ids: ids.into_iter().map(|it| it.1).collect() })
    }

    async fn ids_of(
        &mut self,
        subject: &Subject,
    ) -> Result<(u64, Vec<(Kind, String)>), RefineError> {
        let tables = crate::read_acknowledged(&self.project).await?;
        if let Some(damage) = tables.damaged.first() {
            return Err(damage.error().into());
        }

        let other_ids = |call: &Call| {
            let details = call
                .attributes
                .iter()
                .filter(|it| is_detail(it.0))
                .map(|it| (Kind::Detail, it.1.to_owned()));
            let ids = [(Kind::User, call.user_id.clone()), (Kind::Token, call.token_id.clone())]
                .into_iter()
                .filter_map(|it| Some((it.0, it.1?.into_string())));
            Vec::from_iter(ids.chain(details).filter(|it| !it.1.is_empty())).into_iter()
        };
        let (mut calls, mut exclusive) = (0, HashSet::default());
        for is_second_look in [false, true] {
            for file in tables.files(Table::Calls) {
                let rows = tables.read::<Call>(file, None).await?.into_iter();
                // A pooled row identifies its caller more completely than its separate reports do.
                for call in rows.filter(|it| it.twin.is_none() || !it.set_aside || !is_second_look)
                {
                    let is_anothers = |kind| {
                        call.tenant_id.is_some() || (kind != Kind::User && call.user_id.is_some())
                    };
                    match (is_second_look, subject.made(&call)) {
                        (false, true) => {
                            calls += u64::from(
                                call.kind == uptake_schemas::CallKind::Call && !call.set_aside,
                            );
                            exclusive.extend(other_ids(&call));
                        }
                        (true, false) => other_ids(&call)
                            .filter(|id| is_anothers(id.0))
                            .for_each(|id| _ = exclusive.remove(&id)),
                        _ => {}
                    }
                }
            }
        }
        let asked = [(Kind::User, &subject.users), (Kind::Tenant, &subject.tenants)]
            .into_iter()
            .flat_map(|(kind, ids)| ids.iter().map(move |id| (kind, id.clone())));
        Ok((calls, asked.chain(exclusive).filter(|it| it.1 != ERASED).collect()))
    }

    /// The traces in which the subject's calls have kept arguments. Those of callers who are erased
    /// already count too, so that an erasure which was interrupted is finished.
    async fn traces_with_kept_arguments(
        &self,
        subject: &Subject,
    ) -> Result<HashSet<TraceId>, RefineError> {
        let tables = TableSnapshot::open(&self.project).await?;
        let (mut traces, mut values, mut unnamed) =
            (HashSet::default(), HashSet::default(), Vec::new());
        for file in tables.files(Table::Calls) {
            let kept = tables.read::<CallArguments>(file, None).await?.into_iter();
            let rows = Vec::from_iter(kept.positions(|it| it.kept_arguments.is_some()));
            if rows.is_empty() {
                continue;
            }
            for call in tables.read::<Call>(file, Some(&rows)).await? {
                if subject.made(&call) || has_erased_caller(&call) {
                    traces.insert(call.trace_id);
                    values.insert(call.kept_arguments);
                } else if call.set_aside && call.user_id.is_none() {
                    unnamed.push((call.trace_id, call.kept_arguments));
                }
            }
        }
        // A second report of a call has a trace of its own, and may not name the caller.
        traces.extend(unnamed.into_iter().filter(|it| values.contains(&it.1)).map(|it| it.0));
        Ok(traces)
    }

    /// Erases the subject from all stored data. This is safe while `serve` is running. If it is
    /// interrupted, running it again finishes the work.
    pub async fn erase(
        &mut self,
        subject: &Subject,
        progress: impl FnMut(),
    ) -> Result<Erased, RefineError> {
        self.drain(|_| {}).await?;
        let ((calls, ids), key) = (self.ids_of(subject).await?, self.project.hash_key().await?);
        let tombstones: Vec<_> = ids.iter().map(|(kind, id)| tombstone(&key, *kind, id)).collect();
        self.amend(async |tables| {
            Arc::make_mut(&mut tables.rules.retention_state.erased).extend(tombstones.clone());
            Ok(())
        })
        .await?;
        self.drain(|_| {}).await?;

        let files = match Scrubber::of(&TableSnapshot::open(&self.project).await?).await? {
            Some(mut scrubber) => {
                scrubber.traces = self.traces_with_kept_arguments(subject).await?;
                self.rewrite(&mut scrubber, progress).await?
            }
            None => 0,
        };
        self.project.purge((self.clock)()).await?;
        Ok(Erased { calls, files, ids: ids.into_iter().map(|it| it.1).collect() })
    }
}
