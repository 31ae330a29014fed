//! One version of a project's tables, with a plan joined to it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::prelude::*;
use uptake_schemas::{
    Audience, Calendar, Cause, Interval, Plan, ProjectId, TOOL_CALL, Table, Thresholds, Timestamp,
};
use uptake_store::{DataFile, Project, ProjectMetadata, TableSnapshot};

use crate::engine::ProjectRuntime;
use crate::expr::{is_value, is_write};
use crate::functions::Functions;
use crate::rollups::RollupBasis;
use crate::tables::calls::{as_shown, stored_rows};
use crate::tables::one_caller::{CallerCache, OneCaller};
use crate::tool_catalog::ToolCatalog;
use crate::{QueryEngine, QueryError};

/// The most rows that a snapshot reads into memory once for all of its queries. A quiet server has
/// a tiny file for each day, and opening those files would be most of each query's time.
const LOADED_ROWS: usize = 100_000;
const FEW_FILES: usize = 8;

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
    pub(crate) basis: RollupBasis,
    /// The result of [`Self::rows`], if it is small enough to hold.
    loaded: Option<RecordBatch>,
    callers: CallerCache,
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
        Self::new(engine, project, uptake_refine::read_acknowledged(project).await?, plan).await
    }

    /// Opens a snapshot of the last commit, which trails the inbox by about a second.
    pub async fn committed(
        engine: &QueryEngine,
        project: &Project,
        plan: Option<Plan>,
    ) -> Result<Self, QueryError> {
        Self::new(engine, project, uptake_refine::read_committed(project).await?.into(), plan).await
    }

    async fn new(
        engine: &QueryEngine,
        project: &Project,
        tables: Arc<TableSnapshot>,
        plan: Option<Plan>,
    ) -> Result<Self, QueryError> {
        engine.forget_replaced_files(&tables);
        let runtime = engine.runtime_for(&project.meters)?;
        let basis = RollupBasis::new(plan.as_ref(), &tables);
        let (listings, lost_until) =
            engine.listings().read(&runtime.context(), &tables, &basis, None).await?;
        let tools = Arc::new(ToolCatalog::new(plan.as_ref(), &listings, lost_until));
        let calendar = basis.calendar;
        let mut snapshot = Self {
            project: project.id().clone(),
            handle: project.clone(),
            tables,
            metadata: project.metadata().await?,
            engine: engine.clone(),
            runtime,
            basis,
            results: Arc::default(),
            site_url: None,
            loaded: None,
            callers: CallerCache::default(),
            end: None,
            functions: Functions::new(plan.as_ref(), &tools, calendar),
            tools,
            plan,
            calendar,
        };
        snapshot.load().await?;
        Ok(snapshot)
    }

    async fn load(&mut self) -> Result<(), QueryError> {
        self.loaded = None;
        let sizes: Vec<_> = self.tables.files(Table::Calls).map(|file| file.rows).collect();
        if sizes.len() > FEW_FILES && sizes.iter().sum::<usize>() <= LOADED_ROWS {
            // A file that cannot be read fails only the queries that need it.
            let batches = self.rows(&self.context(), |_| true)?.collect().await.unwrap_or_default();
            let whole = batches.first().map(|first| concat_batches(first.schema_ref(), &batches));
            self.loaded = whole.transpose()?;
        }
        Ok(())
    }

    /// The snapshot as it was before `end`, without later calls or listings, so that those do not
    /// change a past verdict.
    pub async fn before(&self, end: Timestamp) -> Result<Self, QueryError> {
        let mut then = self.clone();
        let has_later = self.tables.files(Table::Calls).any(|file| file.time.last >= end);
        if has_later && self.end.is_none_or(|own| end < own) {
            then.end = Some(end);
            let (listings, lost_until) = self
                .engine
                .listings()
                .read(&self.context(), &self.tables, &self.basis, then.end)
                .await?;
            let tools = ToolCatalog::new(self.plan.as_ref(), &listings, lost_until);
            if tools != *self.tools {
                then.tools = Arc::new(tools);
                then.functions = Functions::new(self.plan.as_ref(), &then.tools, self.calendar);
                then.load().await?;
            }
        }
        Ok(then)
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

    pub fn context(&self) -> SessionContext {
        let context = self.runtime.context();
        context.register_udf(self.functions.local_day.clone());
        context.register_udf(self.functions.local_week.clone());
        context
    }

    /// The stored `calls` table, rows of every kind, with the plan's columns added. `is_wanted` only
    /// skips files.
    pub(crate) fn rows(
        &self,
        context: &SessionContext,
        is_wanted: impl Fn(&DataFile) -> bool,
    ) -> Result<DataFrame, QueryError> {
        if let Some(rows) = &self.loaded {
            return Ok(context.read_batch(rows.clone())?);
        }
        let of_plan = self.plan_columns(self.basis.is_test_caller.clone())?;
        self.with_planned_causes(stored_rows(context, &self.tables, is_wanted, of_plan)?)
    }

    /// Like [`Self::rows`], but may leave out the rows of callers other than `caller`.
    pub(crate) fn rows_of(
        &self,
        caller: Option<OneCaller>,
        is_wanted: impl Fn(&DataFile) -> bool,
    ) -> Result<DataFrame, QueryError> {
        // Finding a caller's rows would read every file in this process, which is the work that
        // workers are there to share.
        let Some(caller) = caller.filter(|_| !self.is_loaded() && !self.engine.has_workers())
        else {
            return self.rows(&self.context(), is_wanted);
        };
        let stored = self.callers.scan(&self.context(), &self.tables, caller, is_wanted)?;
        let of_plan = self.plan_columns(self.basis.is_test_caller.clone())?;
        self.with_planned_causes(as_shown(stored, &self.tables, of_plan)?)
    }

    /// Applies the plan's `[causes]` to calls or rollups, which overrides the cause of an error
    /// code or type.
    pub(crate) fn with_planned_causes(&self, rows: DataFrame) -> Result<DataFrame, QueryError> {
        let Some(plan) = self.plan.as_ref().filter(|plan| !plan.causes.is_empty()) else {
            return Ok(rows);
        };
        let text = |text: &str| lit(ScalarValue::Utf8View(Some(text.into())));
        let mut cause = when(is_value(col("server"), &plan.server).is_not_true(), col("cause"));
        // A code says more than a type, so it goes first.
        for column in ["error_code", "error_type"] {
            for (code, planned) in &plan.causes {
                cause = cause.when(col(column).eq(text(code)), text(planned.as_str()));
            }
        }
        let rows = rows.with_column("cause", cause.otherwise(col("cause"))?)?;
        let is_downstream = col("cause").eq(text(Cause::Downstream.as_str()));
        Ok(rows.with_column(
            "failed_dependency",
            when(is_downstream, col("failed_dependency")).end()?,
        )?)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.loaded.is_some()
    }

    /// The columns that are computed from the plan: `plan_tool`, `tier`, `is_write`, `client` and
    /// `audience`.
    pub(crate) fn plan_columns(
        &self,
        is_test_caller: Option<Expr>,
    ) -> Result<[Expr; 5], QueryError> {
        let Functions { plan_tool, tier, product, audience, .. } = &self.functions;
        let tool = || vec![col("server"), col("tool")];
        let client = || vec![col("client_name"), col("user_agent"), col("client_header")];
        let mut audience = audience.call(client());
        if let Some(is_test) = is_test_caller.filter(|_| self.basis.is_test_caller.is_some()) {
            let test = ScalarValue::Utf8View(Some(Audience::Test.to_string()));
            audience = when(is_test, lit(test)).otherwise(audience)?;
        }
        Ok([
            plan_tool.call(tool()).alias("plan_tool"),
            tier.call(tool()).alias("tier"),
            is_write(tier.call(tool())).alias("is_write"),
            product.call(client()).alias("client"),
            audience.alias("audience"),
        ])
    }
}
