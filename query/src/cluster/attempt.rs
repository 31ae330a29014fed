//! One run of a query on a fixed set of workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use async_trait::async_trait;
use axum::http::{HeaderMap, HeaderValue};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, DistributedExec, DistributedExt, ExecuteTaskRequest,
    GetWorkerInfoRequest, GetWorkerInfoResponse, SessionStateBuilderExt, SetPlanRequest,
    WorkerChannel, WorkerResolver, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::SetOnce;
use url::Url;

use super::link::QUERY;
use super::{Cluster, shape};

/// The most tasks of one stage for each worker. A union gives each of its small inputs a task, and
/// its large input must still reach every worker.
const TASKS_OF_A_WORKER: usize = 2;

#[derive(Clone)]
pub(super) struct Attempt {
    cluster: Arc<Cluster>,
    id: HeaderValue,
    workers: Arc<[Url]>,
    /// The workers that took each stage.
    stages: Arc<Mutex<BTreeMap<usize, BTreeSet<Url>>>>,
    /// The first error in sending a plan to a worker. The query fails on it, since the other
    /// workers would wait for that plan for ever.
    fault: Arc<SetOnce<String>>,
}

impl Attempt {
    pub fn new(cluster: Arc<Cluster>, id: &str, workers: &[Url]) -> Self {
        let id = id.try_into().expect("plain text");
        let workers = workers.into();
        Self { cluster, id, workers, stages: Arc::default(), fault: Arc::default() }
    }

    /// The rows as a plan, or `None` if no stage is left for workers.
    pub async fn run(
        &self,
        query: &LogicalPlan,
        state: &SessionState,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let is_analysis = matches!(query, LogicalPlan::Analyze(_));
        let state = self.session(state, is_analysis)?;
        let plan = state.query_planner().create_physical_plan(query, &state).await?;
        if !plan.exists(|node| Ok(node.is::<DistributedExec>()))? {
            return Ok(None);
        }
        let mut batches = tokio::select! {
            batches = collect(plan.clone(), state.task_ctx()) => batches?,
            fault = self.fault.wait() => return exec_err!("{fault}"),
        };
        if is_analysis {
            batches.push(RecordBatch::try_new(plan.schema(), self.where_it_ran().into())?);
        }
        Ok(Some(MemorySourceConfig::try_new_exec(&[batches], plan.schema(), None)?))
    }

    fn session(&self, state: &SessionState, with_metrics: bool) -> Result<SessionState> {
        // A filter that a join or a sort fills as it runs would know one task's rows alone.
        let config = (state.config().clone().with_target_partitions(shape::partitions(state)))
            .set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false);
        Ok(SessionStateBuilder::new_from_existing(state.clone())
            .with_config(config)
            .with_query_planner(Arc::new(Portable))
            .with_distributed_planner()
            .with_distributed_worker_resolver(self.clone())
            .with_distributed_channel_resolver(self.clone())
            .with_distributed_desired_task_count_handler(shape::keep_one_partition_whole)
            .with_distributed_file_scan_config_bytes_per_partition(self.cluster.partition_bytes)?
            .with_distributed_max_tasks_per_stage(TASKS_OF_A_WORKER * self.workers.len())?
            .with_distributed_metrics_collection(with_metrics)?
            .build())
    }

    /// A row to add to `EXPLAIN ANALYZE`, which by itself names no machine.
    fn where_it_ran(&self) -> [ArrayRef; 2] {
        let stages = self.stages.lock().unwrap_or_else(PoisonError::into_inner);
        let mut lines = stages.iter().map(|(stage, urls)| {
            format!(
                "Stage {stage} ran on {}",
                urls.iter().map(|url| url.as_str().trim_end_matches('/')).join(", ")
            )
        });
        ["Workers".into(), lines.join("\n")]
            .map(|text: String| Arc::new(StringArray::from(vec![text])) as _)
    }

    fn note(&self, url: &Url, error: &DataFusionError) {
        _ = self.fault.set(format!("{url}: {}", error.strip_backtrace()));
    }
}

/// Collects the workers' result. It fails for a large one, which a local run can stream instead.
async fn collect(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
) -> Result<Vec<RecordBatch>> {
    let most = match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(bytes) => bytes / 4,
        _ => usize::MAX,
    };
    let held = MemoryConsumer::new("the workers' answer").register(context.memory_pool());
    let mut stream = execute_stream(plan, context)?;
    let mut batches = Vec::new();
    while let Some(batch) = stream.try_next().await? {
        held.try_grow(datafusion::common::utils::memory::get_record_batch_memory_size(&batch))?;
        if held.size() > most {
            return Err(exec_datafusion_err!(
                "the result is over a quarter of the project's share of queries.max_memory_mib"
            ));
        }
        batches.push(batch);
    }
    Ok(batches)
}

/// Plans as usual, but with no file that workers cannot reach.
#[derive(Debug)]
struct Portable;

#[async_trait]
impl QueryPlanner for Portable {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(query, session).await?;
        shape::with_unrefined_rows(plan, &session.task_ctx()).await
    }
}

impl WorkerResolver for Attempt {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.workers.to_vec())
    }
}

#[async_trait]
impl ChannelResolver for Attempt {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let inner = self.cluster.links.get_worker_client_for_url(url).await?;
        Ok(Box::new(Watched { inner, url: url.clone(), attempt: self.clone() }))
    }
}

struct Watched {
    inner: Box<dyn WorkerChannel>,
    url: Url,
    attempt: Attempt,
}

#[async_trait]
impl WorkerChannel for Watched {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let attempt = self.attempt.clone();
        let url = self.url.clone();
        let stage = request.task_key.stage_id;
        headers.insert(QUERY, attempt.id.clone());
        let replies =
            self.inner.coordinator_channel(headers, request, messages, metrics, context).await;
        let replies = replies.inspect_err(|error| attempt.note(&url, error))?;
        attempt
            .stages
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(stage)
            .or_default()
            .insert(url.clone());
        Ok(replies.inspect_err(move |error| attempt.note(&url, error)).boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        self.inner.execute_task(headers, request, metrics, context).await
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.inner.get_worker_info(request).await
    }
}
