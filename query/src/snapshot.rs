//! One version of a project's tables, with a plan joined to it.

use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider,
};
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::prelude::*;
use uptake_schemas::{
    Calendar, Interval, Plan, ProjectId, TOOL_CALL, Table, Thresholds, Timestamp,
};
use uptake_store::{DataFile, Project, ProjectMetadata, TableSnapshot};

use crate::engine::ProjectRuntime;
use crate::functions::{Functions, IdKey};
use crate::rollups::{Batch, RollupBasis};
use crate::tables::calls::CallFiles;
use crate::tables::columns::Columns;
use crate::tables::shared::SharedReads;
use crate::tool_catalog::ToolCatalog;
use crate::{QueryEngine, QueryError};

/// One version of a project's tables, with a plan joined to it. Every query of one request uses the
/// same snapshot, so their results agree.
#[derive(Clone)]
pub struct Snapshot {
    pub project: ProjectId,
    pub handle: Project,
    pub tables: Arc<TableSnapshot>,
    pub(crate) engine: QueryEngine,
    pub(crate) runtime: ProjectRuntime,
    /// Reservations for the SQL results that the request holds in memory.
    pub(crate) results: Arc<std::sync::Mutex<Vec<MemoryReservation>>>,
    pub(crate) files: Arc<CallFiles>,
    pub(crate) columns: Arc<Columns>,
    /// What every query's session starts as.
    session: Arc<SessionState>,
    /// If set, the snapshot hides all calls from this time on.
    pub end: Option<Timestamp>,
    pub tools: Arc<ToolCatalog>,
    pub functions: Functions,
    pub metadata: Arc<ProjectMetadata>,
    pub plan: Option<Plan>,
    pub calendar: Calendar,
    /// Where the dashboard is, for links where the plan has no `dashboard_url`.
    pub site_url: Option<String>,
}

impl Snapshot {
    /// Opens a snapshot with every span that was acknowledged before this call, refined or not.
    pub async fn acknowledged(
        engine: &QueryEngine,
        project: &Project,
        plan: Option<Plan>,
    ) -> Result<Self, QueryError> {
        let tables = uptake_refine::read_acknowledged(project).await?;
        Self::new(engine, engine.runtime_for(&project.meters)?, tables, plan).await
    }

    /// Opens a snapshot of the last commit, which trails the inbox by about a second.
    pub async fn committed(
        engine: &QueryEngine,
        project: &Project,
        plan: Option<Plan>,
    ) -> Result<Self, QueryError> {
        let tables = uptake_refine::read_committed(project).await?;
        Self::new(engine, engine.runtime_for(&project.meters)?, tables.into(), plan).await
    }

    /// Like [`Self::committed`], for a background job, whose queries run on its own thread.
    pub(crate) async fn for_a_job(
        engine: &QueryEngine,
        project: &Project,
        plan: Option<Plan>,
    ) -> Result<Self, QueryError> {
        let tables = uptake_refine::read_committed(project).await?;
        Self::new(engine, engine.runtime_for_a_job(&project.meters)?, tables.into(), plan).await
    }

    async fn new(
        engine: &QueryEngine,
        runtime: ProjectRuntime,
        tables: Arc<TableSnapshot>,
        plan: Option<Plan>,
    ) -> Result<Self, QueryError> {
        engine.forget_replaced_files(&tables);
        let project = tables.project().clone();
        let metadata = project.metadata().await?;
        let basis = RollupBasis::new(plan.as_ref(), &tables, &metadata);
        let calendar = basis.calendar;
        let files = Arc::new(CallFiles {
            calls: tables.files(Table::Calls).cloned().collect(),
            batches: Batch::all_in(&tables, &basis),
            tables: tables.clone(),
            basis,
            planner: runtime.scan_planner().into(),
            // A worker can take over only a Parquet scan.
            shared: if engine.has_workers() {
                Arc::default()
            } else {
                SharedReads::of_small_files()
            },
        });
        let context = runtime.context();
        let (listings, lost_until) = engine.listings().read(&context, &files, None).await?;
        let tools = Arc::new(ToolCatalog::new(plan.as_ref(), &listings, lost_until));
        let functions = Functions::new(plan.as_ref(), &tools, calendar);
        let Functions { local_day, local_week, local_hour, local_minute, .. } = &functions;
        for function in [local_day, local_week, local_hour, local_minute] {
            context.register_udf(function.clone());
        }
        Ok(Self {
            project: project.id().clone(),
            handle: project,
            tables,
            metadata,
            engine: engine.clone(),
            runtime,
            columns: Columns::with_plan(&files.basis, plan.as_ref(), &functions)?.into(),
            files,
            session: context.state().into(),
            results: Arc::default(),
            site_url: None,
            end: None,
            functions,
            tools,
            plan,
            calendar,
        })
    }

    /// The snapshot as it was before `end`, without later calls or listings, so that those do not
    /// change a past verdict.
    pub async fn before(&self, end: Timestamp) -> Result<Self, QueryError> {
        let mut then = self.clone();
        let has_later = self.tables.files(Table::Calls).any(|file| file.time.last >= end);
        if has_later && self.end.is_none_or(|own| end < own) {
            then.end = Some(end);
            let (listings, lost_until) =
                self.engine.listings().read(&self.context(), &self.files, then.end).await?;
            let tools = ToolCatalog::new(self.plan.as_ref(), &listings, lost_until);
            if tools != *self.tools {
                then.tools = Arc::new(tools);
                then.functions = Functions::new(self.plan.as_ref(), &then.tools, self.calendar);
                then.columns =
                    Columns::with_plan(&self.files.basis, self.plan.as_ref(), &then.functions)?
                        .into();
            }
        }
        Ok(then)
    }

    /// The same snapshot, whose queries each read their files themselves.
    pub(crate) fn without_shared_reads(&self) -> Self {
        let files = CallFiles { shared: Arc::default(), ..CallFiles::clone(&self.files) };
        Self { files: files.into(), ..self.clone() }
    }

    /// The same snapshot with only some of its files of calls, and the rollups that sum up no others.
    pub(crate) fn with_calls(&self, is_wanted: impl Fn(&DataFile) -> bool) -> Self {
        let is_whole = |batch: &&Batch| batch.calls.iter().all(|file| is_wanted(file));
        let batches = self.files.batches.iter().filter(is_whole).cloned().collect();
        let files = CallFiles { batches, ..self.files.of_single_calls(&is_wanted) };
        Self { files: files.into(), ..self.clone() }
    }

    /// The same snapshot, in which queries share one decoding of these files if that fits in memory.
    pub(crate) fn sharing(&self, calls: &[Arc<DataFile>]) -> Self {
        let shared = SharedReads::of_all(calls).unwrap_or_default();
        Self { files: CallFiles { shared, ..CallFiles::clone(&self.files) }.into(), ..self.clone() }
    }

    /// Warnings that apply to any answer from this snapshot.
    pub fn notes(&self) -> Vec<String> {
        let simulated =
            self.metadata.simulated.then(|| "this project holds the demo's simulated data".into());
        let empty =
            (self.is_empty()).then(|| format!("the project `{}` holds no spans", self.project));
        let expired = self
            .calls_expired_before()
            .map(|it| format!("the calls before {} have expired", it.utc_day()));
        simulated
            .into_iter()
            .chain(empty)
            .chain(expired)
            .chain(self.note_on_lost_listings())
            .collect()
    }

    pub fn note_on_lost_listings(&self) -> Option<String> {
        let day = self.tools.listings_lost_until?.utc_day();
        Some(format!(
            "A damaged file holds tool listings, so those up to {day} are not used, and a tool that the plan gives no tier may be unclassified. Run `uptake verify`."
        ))
    }

    /// An empty memory reservation that counts toward the project's share of the limit.
    pub fn reservation(&self, purpose: &str) -> MemoryReservation {
        MemoryConsumer::new(purpose).register(&self.runtime.environment.memory_pool)
    }

    /// The time before which the calls have been deleted, if any have. Then nobody knows when a user
    /// first called.
    pub fn calls_expired_before(&self) -> Option<Timestamp> {
        self.tables.retention_state().calls_lost_before()
    }

    /// Reports an error that the caller handles. If a damaged file caused it, `serve` then verifies
    /// that file.
    pub fn suspect(&self, error: &QueryError) {
        self.handle.meters.suspect(error.damage());
    }

    /// The plan's thresholds, or the default ones.
    pub fn thresholds(&self) -> Thresholds {
        self.plan.as_ref().map(|plan| plan.thresholds.clone()).unwrap_or_default()
    }

    pub fn committed_at(&self) -> Option<Timestamp> {
        self.tables.base().committed_at
    }

    /// Whether the project has no spans and no calls. Calls can outlast their spans.
    pub fn is_empty(&self) -> bool {
        self.tables.files(Table::Spans).chain(self.tables.files(Table::Calls)).next().is_none()
            && self.tables.damaged.is_empty()
    }

    pub fn spans(&self) -> u64 {
        self.tables.files(Table::Spans).map(|file| file.rows as u64).sum()
    }

    /// The names of the servers that have handled a call.
    pub fn servers(&self) -> Vec<String> {
        let damaged = self.tables.damaged.iter().map(|it| &it.file);
        let sources =
            self.tables.files(Table::Calls).chain(damaged).flat_map(|file| &file.summary.coverage);
        let calling = sources.filter(|source| &*source.method == TOOL_CALL);
        let names: std::collections::BTreeSet<_> = calling.map(|source| &*source.server).collect();
        names.into_iter().map(str::to_owned).collect()
    }

    /// Roughly when the server's calls begin and end, to the day. Files dated after `now` are left
    /// out.
    pub fn extent(&self, server: Option<&str>, now: Timestamp) -> Option<Interval> {
        let has_calls = |file: &&Arc<DataFile>| {
            let mut sources = file.summary.coverage.iter();
            sources
                .any(|it| &*it.method == TOOL_CALL && server.is_none_or(|name| name == &*it.server))
        };
        let times = self.tables.files(Table::Calls).filter(has_calls).map(|file| file.time);
        times.filter(|time| time.first <= now).reduce(Interval::hull)
    }

    /// The key of the hashes that `session_hash` and the sets of ids hold.
    pub fn id_key(&self) -> IdKey {
        self.files.basis.id_key
    }

    /// A new session, with no tables.
    pub fn context(&self) -> SessionContext {
        let names = &self.session.config_options().catalog;
        let (catalogs, catalog) = (MemoryCatalogProviderList::new(), MemoryCatalogProvider::new());
        let schema = Arc::new(MemorySchemaProvider::new());
        catalog.register_schema(&names.default_schema, schema).expect("it is in memory");
        catalogs.register_catalog(names.default_catalog.clone(), Arc::new(catalog));
        let context = SessionContext::new_with_state(SessionState::clone(&self.session));
        context.register_catalog_list(Arc::new(catalogs));
        context
    }
}
