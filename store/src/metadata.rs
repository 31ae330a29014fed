//! A project's metadata: everything that it stores other than telemetry. The metadata has its own
//! commit log, so that a change never races a refine pass.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};

use chrono::{DateTime, NaiveDate, SubsecRound, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{CallCounters, GoldenRun, PlanFiles, Principal, Probe, Role};

use crate::log::State;
use crate::{Alert, AlertFailure, EarlierPlan, Project, SavedRun, StoreError, Token};

/// A project's plan, tokens, members, settings and history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectMetadata {
    hash_key: Option<HashKey>,
    /// The stored plan, which applies when no plan file is given.
    pub plan: Option<PlanFiles>,
    /// The plans that the stored one has replaced, oldest first.
    pub earlier_plans: Vec<EarlierPlan>,
    /// Segment files that an earlier plan used and the stored plan does not, by name.
    pub unused_plan_files: BTreeMap<String, String>,
    /// The tokens, keyed by the hash of their secret.
    pub(crate) tokens: BTreeMap<String, Token>,
    members: BTreeMap<Principal, Role>,
    /// The project holds the demo's traffic.
    pub simulated: bool,
    /// The changes to the project's settings. This and the next two lists are oldest first.
    pub log: Vec<LogEntry>,
    pub probes: Vec<Probe>,
    pub gate_history: Vec<GateRun>,
    /// The results of golden prompts, oldest first. Of one day's for one listing, only the last is kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub golden_runs: Vec<GoldenRun>,
    /// Rejected spans, by UTC day.
    pub rejections: BTreeMap<NaiveDate, Rejection>,
    /// The number of metrics or logs requests that were acknowledged and dropped, by UTC day.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_signals: BTreeMap<NaiveDate, u64>,
    /// The keys of the latest alerts that were delivered.
    pub alerts: Vec<String>,
    /// Alerts that have not been delivered to the webhook yet, oldest first.
    pub undelivered_alerts: Vec<Alert>,
    pub last_alert_failure: Option<AlertFailure>,
    /// The highest counts that Prometheus has been given.
    #[serde(skip_serializing_if = "CallCounters::is_empty")]
    pub call_counters: CallCounters,
    /// The latest verdict on the newest version, as `serve` judged it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_run: Option<ReleaseRun>,
    /// Saved correlation runs, by name. `mappings` holds the saved mappings of gateway logs, by
    /// name.
    pub correlations: BTreeMap<String, SavedRun>,
    pub mappings: BTreeMap<String, serde_json::Value>,
    pub retention: Retention,
    /// Whether the catalog has ever had a commit. If so, an empty catalog means that its log was
    /// lost.
    pub(crate) has_tables: bool,
    /// A fingerprint of the key that pseudonymises user ids, to detect a change of key.
    pub pseudonym_check: Option<String>,
}

/// How long spans and calls are kept, in whole UTC days before today. `None` means forever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    pub spans_days: Option<u16>,
    pub calls_days: Option<u16>,
}

impl Retention {
    /// The effective retention of spans and of calls. Spans are never kept longer than calls.
    pub fn days(self) -> [Option<u16>; 2] {
        [self.spans_days.into_iter().chain(self.calls_days).min(), self.calls_days]
    }
}

impl std::fmt::Display for Retention {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [spans, calls] = self.days().map(|days| match days {
            None => "ever".into(),
            Some(1) => "1 day".into(),
            Some(days) => format!("{days} days"),
        });
        write!(formatter, "spans for {spans}, and calls for {calls}")
    }
}

impl ProjectMetadata {
    /// All tokens, including revoked ones, oldest first.
    pub fn tokens(&self) -> Vec<Token> {
        let mut tokens: Vec<_> = self.tokens.values().cloned().collect();
        tokens.sort_by_key(|token| token.created);
        tokens
    }

    pub fn live_token(&self, id: &str) -> Option<&Token> {
        self.tokens.values().find(|token| token.id == id && token.revoked.is_none())
    }

    pub fn members(&self) -> Vec<Member> {
        self.members.iter().map(|(who, &role)| Member { who: who.clone(), role }).collect()
    }

    /// The highest role that any of these principals has.
    pub fn role_of(&self, principals: &[Principal]) -> Option<Role> {
        principals.iter().filter_map(|who| self.members.get(who)).max().copied()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub who: Principal,
    pub role: Role,
}

/// A change to the project's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogEntry {
    pub time: DateTime<Utc>,
    pub author: String,
    pub change: String,
}

impl LogEntry {
    fn now(author: &str, change: &str) -> Self {
        Self { time: Utc::now().trunc_subsecs(0), author: author.into(), change: change.into() }
    }
}

/// One evaluation of a gate by `uptake serve`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GateRun {
    pub date: String,
    pub stage: u8,
    pub verdict: String,
    pub recommendation: String,
    pub plan_hash: String,
    /// Each check's verdict.
    pub checks: BTreeMap<String, String>,
}

/// One judgement of a release by `uptake serve`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseRun {
    pub server: String,
    pub version: String,
    pub verdict: String,
}

/// A count of invalid spans that the collector rejected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub spans: u64,
    /// The reason for the latest rejection.
    pub reason: String,
}

impl ProjectMetadata {
    /// The key of [`Project::hash_key`], if that has made one yet.
    pub fn existing_hash_key(&self) -> Option<[u8; 32]> {
        self.hash_key.as_ref().map(|key| key.0)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HashKey(#[serde(with = "hex")] [u8; 32]);

impl std::fmt::Debug for HashKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("HashKey")
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MetadataChange {
    HashKey(HashKey),
    /// An edit and its log entry. They share one commit, so no edit goes unlogged.
    Edit {
        entry: LogEntry,
        edit: Edit,
    },
    Simulated,
    HasTables,
    Probe(Probe),
    GateRun(GateRun),
    GoldenRun(GoldenRun),
    ReleaseRun(ReleaseRun),
    CallCounters(CallCounters),
    Alert(String),
    AlertFailure {
        failure: AlertFailure,
        undelivered: Vec<Alert>,
    },
    Rejection(NaiveDate, Rejection),
    OtherSignals(NaiveDate, u64),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    /// Changes nothing, and only adds the log entry.
    Note,
    /// Drops the waiting alerts that may name an erased tenant.
    Erasure,
    Retention(Retention),
    Pseudonyms(String),
    Plan(PlanFiles),
    /// Deletes earlier plans by id, and unused files by name.
    ForgetPlans {
        plans: Vec<String>,
        files: Vec<String>,
    },
    AddToken {
        hash: String,
        token: Token,
    },
    RevokeToken(String),
    Member {
        who: Principal,
        role: Option<Role>,
    },
    Correlation {
        name: String,
        run: Option<SavedRun>,
    },
    NewCorrelation {
        name: String,
        run: SavedRun,
    },
    Mapping {
        name: String,
        mapping: serde_json::Value,
    },
}

impl State for ProjectMetadata {
    type Change = MetadataChange;

    fn apply(&mut self, record: MetadataChange) {
        match record {
            MetadataChange::HashKey(key) => drop(self.hash_key.get_or_insert(key)),
            MetadataChange::Edit { entry, edit } => {
                match edit {
                    Edit::Note => {}
                    Edit::Erasure => self.undelivered_alerts.retain(|it| it.data.is_none()),
                    Edit::Retention(retention) => self.retention = retention,
                    Edit::Pseudonyms(check) => drop(self.pseudonym_check.get_or_insert(check)),
                    Edit::Plan(plan) => self.replace_plan(plan, &entry),
                    Edit::ForgetPlans { plans, files } => self.forget_plans(&plans, &files),
                    Edit::AddToken { hash, token } => drop(self.tokens.insert(hash, token)),
                    Edit::RevokeToken(id) => {
                        let named = self.tokens.values_mut().filter(|token| token.id == id);
                        named.for_each(|token| token.revoked = Some(entry.time));
                    }
                    Edit::Member { who, role: Some(role) } => drop(self.members.insert(who, role)),
                    Edit::Member { who, role: None } => drop(self.members.remove(&who)),
                    Edit::Correlation { name, run: Some(run) } => {
                        drop(self.correlations.insert(name, run))
                    }
                    Edit::Correlation { name, run: None } => drop(self.correlations.remove(&name)),
                    Edit::NewCorrelation { name, run } => self.add_run(name, run),
                    Edit::Mapping { name, mapping } => drop(self.mappings.insert(name, mapping)),
                }
                self.log.push(entry);
            }
            MetadataChange::HasTables => self.has_tables = true,
            MetadataChange::ReleaseRun(run) => self.release_run = Some(run),
            MetadataChange::CallCounters(counters) => self.call_counters.raise_to(&counters),
            MetadataChange::Simulated => self.simulated = true,
            MetadataChange::Probe(probe) => self.probes.push(probe),
            MetadataChange::GateRun(run) if self.gate_history.last() == Some(&run) => {}
            MetadataChange::GateRun(run) => self.gate_history.push(run),
            MetadataChange::GoldenRun(run) => {
                let key =
                    |it: &GoldenRun| (it.server.clone(), it.listing.clone(), it.time.date_naive());
                self.golden_runs.retain(|earlier| key(earlier) != key(&run));
                self.golden_runs.push(run);
            }
            MetadataChange::Rejection(day, Rejection { spans, reason }) => {
                let so_far = self.rejections.entry(day).or_default();
                *so_far = Rejection { spans: so_far.spans + spans, reason };
            }
            MetadataChange::OtherSignals(day, requests) => {
                *self.other_signals.entry(day).or_default() += requests
            }
            MetadataChange::Alert(key) => self.mark_alerted(key),
            MetadataChange::AlertFailure { failure, undelivered } => {
                self.keep_alerts(failure, undelivered)
            }
        }
    }
}

impl Project {
    pub async fn metadata(&self) -> Result<Arc<ProjectMetadata>, StoreError> {
        Ok(self.metadata.head().await?.state)
    }

    /// The key used to hash payloads. The first call creates it.
    pub async fn hash_key(&self) -> Result<[u8; 32], StoreError> {
        loop {
            if let Some(key) = &self.metadata().await?.hash_key {
                return Ok(key.0);
            }
            self.record(|| MetadataChange::HashKey(HashKey(rand::random()))).await?;
        }
    }

    pub(crate) async fn edit(
        &self,
        author: &str,
        change: &str,
        edit: Edit,
        is_needed: impl Fn(&ProjectMetadata) -> bool,
    ) -> Result<(), StoreError> {
        let entry = LogEntry::now(author, change);
        let record = || MetadataChange::Edit { entry: entry.clone(), edit: edit.clone() };
        self.metadata.change(|metadata| is_needed(metadata).then(record)).await
    }

    pub(crate) async fn log_creation(&self, author: &str) -> Result<(), StoreError> {
        self.edit(author, "created the project", Edit::Note, |it| it.log.is_empty()).await
    }

    /// Adds an entry to the project's log that describes an operation on its data.
    pub async fn note(&self, change: &str, author: &str) -> Result<(), StoreError> {
        self.edit(author, change, Edit::Note, |_| true).await
    }

    /// Logs an erasure, and deletes the earlier versions of the metadata, which may contain erased
    /// ids.
    pub async fn note_erasure(&self, change: &str, author: &str) -> Result<(), StoreError> {
        let entry = LogEntry::now(author, change);
        self.metadata
            .commit_and_drop_history(|| MetadataChange::Edit {
                entry: entry.clone(),
                edit: Edit::Erasure,
            })
            .await
    }

    pub async fn set_retention(
        &self,
        retention: Retention,
        author: &str,
    ) -> Result<(), StoreError> {
        self.edit(author, &format!("chose to keep {retention}"), Edit::Retention(retention), |it| {
            it.retention != retention
        })
        .await
    }

    /// Records that user ids are pseudonymised, with the key's fingerprint. Only the first call has
    /// any effect.
    pub async fn begin_pseudonyms(&self, check: &str) -> Result<(), StoreError> {
        let is_new = self.metadata().await?.pseudonym_check.is_none();
        if is_new && !self.recent_catalog().await?.rules.retention_state.erased.is_empty() {
            tracing::warn!(project = %self.id(), "user ids are now pseudonymised, so earlier erasures no longer match new spans; run `uptake erase` again for each erased user");
        }
        let edit = Edit::Pseudonyms(check.into());
        self.edit("the configuration", "began to pseudonymise user ids", edit, |it| {
            it.pseudonym_check.is_none()
        })
        .await
    }

    /// Sets a member's role, or removes the member if `role` is `None`. Returns false if there is
    /// no such member to remove.
    pub async fn set_role(
        &self,
        who: &Principal,
        role: Option<Role>,
        author: &str,
    ) -> Result<bool, StoreError> {
        if role.is_none() && !self.metadata().await?.members.contains_key(who) {
            return Ok(false);
        }
        let change = role.map_or(format!("removed {who}"), |role| format!("made {who} {role}"));
        let edit = Edit::Member { who: who.clone(), role };
        self.edit(author, &change, edit, |it| it.members.get(who) != role.as_ref()).await?;
        Ok(true)
    }

    /// Records that the catalog has had a commit. Call this only after a durable commit.
    pub async fn mark_tables(&self) -> Result<(), StoreError> {
        self.metadata.change(|it| (!it.has_tables).then_some(MetadataChange::HasTables)).await
    }

    pub async fn mark_simulated(&self) -> Result<(), StoreError> {
        self.record(|| MetadataChange::Simulated).await
    }

    /// Stores the rejections that this process has counted since the previous call.
    pub async fn store_rejections(&self, day: NaiveDate) -> Result<(), StoreError> {
        let unstored = || self.meters.unstored.lock().unwrap_or_else(PoisonError::into_inner);
        let rejection = unstored().clone();
        if rejection.spans > 0 {
            self.record(|| MetadataChange::Rejection(day, rejection.clone())).await?;
            unstored().spans -= rejection.spans;
        }
        Ok(())
    }

    /// Stores the number of metrics and logs requests that this process has counted since the
    /// previous call. Returns false if there were none.
    pub async fn store_other_signals(&self, day: NaiveDate) -> Result<bool, StoreError> {
        let requests = self.meters.other_signals.load(Relaxed);
        if requests > 0 {
            self.record(|| MetadataChange::OtherSignals(day, requests)).await?;
            self.meters.other_signals.fetch_sub(requests, Relaxed);
        }
        Ok(requests > 0)
    }

    pub async fn store_probe(&self, probe: &Probe) -> Result<(), StoreError> {
        self.record(|| MetadataChange::Probe(probe.clone())).await
    }

    pub async fn store_golden_run(&self, run: &GoldenRun) -> Result<(), StoreError> {
        self.record(|| MetadataChange::GoldenRun(run.clone())).await
    }

    pub async fn store_release_run(&self, run: &ReleaseRun) -> Result<(), StoreError> {
        let is_new = |it: &ProjectMetadata| it.release_run.as_ref() != Some(run);
        self.metadata.change(|it| is_new(it).then(|| MetadataChange::ReleaseRun(run.clone()))).await
    }

    /// Raises the stored counters to these. No counter ever falls.
    pub async fn raise_counters(&self, counters: &CallCounters) -> Result<(), StoreError> {
        let change = |metadata: &ProjectMetadata| {
            let mut raised = metadata.call_counters.clone();
            raised.raise_to(counters);
            (raised != metadata.call_counters).then_some(MetadataChange::CallCounters(raised))
        };
        self.metadata.change(change).await
    }

    pub async fn store_gate_run(&self, run: &GateRun) -> Result<(), StoreError> {
        self.record(|| MetadataChange::GateRun(run.clone())).await
    }

    pub(crate) async fn record(
        &self,
        record: impl Fn() -> MetadataChange,
    ) -> Result<(), StoreError> {
        self.metadata.change(|_| Some(record())).await
    }
}
