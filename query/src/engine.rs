//! The state that all of a process's queries share.

use std::path::Path;
use std::sync::Arc;

use datafusion::execution::cache::cache_manager::{CacheManagerConfig, FileMetadataCache};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::prelude::*;
use uptake_store::{Meters, Project, Store, TableSnapshot};

use crate::cluster::{Cluster, ClusterCounters, Distributing};
use crate::functions::SharedDistinct;
use crate::resources::budget::{Budget, Pool};
use crate::resources::queue::{Queue, Turn};
use crate::resources::spill::{SpillDir, SpillSpace};
use crate::rollups::ShortBatches;
use crate::small_queries::SmallQueries;
use crate::tables::listings::ListingReader;
use crate::tables::scan::STORED;
use crate::{Limits, QueryError};

/// The size of the cache of Parquet footers. A lookup of one tenant in four weeks of 5 million calls a day
/// needs those of 600 files.
const FOOTER_BYTES: usize = 224 << 20;

/// SQL functions that are removed, because each can build a value of any size from one number,
/// outside the memory limit.
const UNBOUNDED_FUNCTIONS: [&str; 7] =
    ["repeat", "lpad", "rpad", "array_repeat", "array_resize", "range", "generate_series"];

/// Holds the limits, the queue, the caches and the cluster that the queries of all projects share.
/// A process makes one engine. Clones are cheap and share everything.
#[derive(Clone)]
pub struct QueryEngine(Arc<Shared>);

struct Shared {
    limits: Limits,
    queue: Queue,
    memory: Pool,
    spill: Pool,
    spill_dir: SpillDir,
    is_on_disk: bool,
    footers: Arc<FileMetadataCache>,
    listings: ListingReader,
    cluster: Option<Arc<Cluster>>,
    cluster_counters: Arc<ClusterCounters>,
}

impl Default for QueryEngine {
    fn default() -> Self {
        Self::new(Limits::default(), None, None)
    }
}

impl QueryEngine {
    /// `data_dir` is where queries spill if the limits name no directory. It is `None` for a bucket.
    pub fn new(limits: Limits, data_dir: Option<&Path>, cluster: Option<Cluster>) -> Self {
        let spill_dir = match (&limits.spill_dir, data_dir) {
            (Some(configured), _) => SpillDir::Configured(configured.clone()),
            (None, Some(data)) => SpillDir::InData(data.into()),
            (None, None) => SpillDir::System,
        };
        Self(Arc::new(Shared {
            queue: Queue::new(limits.max_running.get(), limits.max_waiting, limits.deadline()),
            memory: Pool::new((limits.max_memory_mib.get() as usize) << 20),
            spill: Pool::new((limits.max_spill_mib.get() as usize) << 20),
            spill_dir,
            is_on_disk: data_dir.is_some(),
            limits,
            footers: new_footer_cache(),
            listings: ListingReader::default(),
            cluster: cluster.map(Arc::new),
            cluster_counters: Arc::default(),
        }))
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn cluster_counters(&self) -> &ClusterCounters {
        &self.0.cluster_counters
    }

    /// Waits until a request of this project may run its queries. Fails with [`QueryError::Busy`]
    /// if the project's queue is full, or the wait is too long.
    pub async fn turn(&self, project: &Project) -> Result<Turn, QueryError> {
        let mut turn = self.0.queue.turn(project).await?;
        // A SQL result keeps its spill space after its turn, until the client has downloaded it.
        turn.began_alone &= !self.0.spill.is_in_use();
        Ok(turn)
    }

    pub(crate) fn has_workers(&self) -> bool {
        self.0.cluster.is_some()
    }

    pub(crate) fn listings(&self) -> &ListingReader {
        &self.0.listings
    }

    /// Frees what is cached of the files that compaction or an erasure has replaced.
    pub(crate) fn forget_replaced_files(&self, tables: &TableSnapshot) {
        for file in tables.base().replaced() {
            self.0.footers.remove(&file);
        }
    }

    /// A runtime whose queries count toward the share of the project that has these meters.
    pub(crate) fn runtime_for(&self, meters: &Arc<Meters>) -> Result<ProjectRuntime, QueryError> {
        self.runtime(meters, self.0.footers.clone())
    }

    /// Like [`Self::runtime_for`], for one step of a background job. Its queries spawn no tasks, so they
    /// stay off the threads that take in spans. It keeps footers only for itself, since a job reads many
    /// files that no page will.
    pub(crate) fn runtime_for_a_job(
        &self,
        meters: &Arc<Meters>,
    ) -> Result<ProjectRuntime, QueryError> {
        let runtime = self.runtime(meters, new_footer_cache())?;
        Ok(ProjectRuntime {
            config: runtime.config.with_target_partitions(1),
            planner: None,
            ..runtime
        })
    }

    fn runtime(
        &self,
        meters: &Arc<Meters>,
        footers: Arc<FileMetadataCache>,
    ) -> Result<ProjectRuntime, QueryError> {
        let shared = &self.0;
        let memory = Budget::of_memory(&shared.memory, meters);
        let spills =
            SpillSpace::new(Budget::of_spill(&shared.spill, meters), shared.spill_dir.clone());
        let caches = CacheManagerConfig::default()
            .with_file_metadata_cache(Some(footers))
            .with_metadata_cache_limit(FOOTER_BYTES);
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(memory.clone()))
            .with_disk_manager_builder(
                DiskManagerBuilder::default().with_temp_file_factory(Arc::new(spills)),
            )
            .with_cache_manager(caches)
            .build_arc()?;
        // Leaf pushdown fails on a query that reads an attribute beside a column which the plan replaces.
        let config = SessionConfig::new()
            .with_information_schema(true)
            .set_bool("datafusion.optimizer.enable_leaf_expression_pushdown", false);
        let planner: Option<Arc<dyn QueryPlanner + Send + Sync>> = match shared.cluster.clone() {
            Some(cluster) => {
                Some(Arc::new(Distributing { cluster, counters: shared.cluster_counters.clone() }))
            }
            // In a bucket, even a small query gains from waiting for several files at once.
            None if !shared.is_on_disk => None,
            None => Some(Arc::new(SmallQueries::new(config.clone(), environment.clone()))),
        };
        Ok(ProjectRuntime { environment, memory, config, planner })
    }

    /// A runtime for a worker. It can read the store's files and no others.
    pub(crate) fn worker_runtime(&self, store: &Store) -> Result<Arc<RuntimeEnv>, QueryError> {
        let runtime = self.runtime_for(&Arc::default())?.environment;
        runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        runtime.register_object_store(ObjectStoreUrl::parse(STORED)?.as_ref(), store.objects());
        Ok(runtime)
    }
}

fn new_footer_cache() -> Arc<FileMetadataCache> {
    RuntimeEnv::default().cache_manager.get_file_metadata_cache()
}

/// DataFusion, set up for one project's queries.
#[derive(Clone)]
pub(crate) struct ProjectRuntime {
    /// Holds the memory pool, the spill space and the object stores.
    pub environment: Arc<RuntimeEnv>,
    pub memory: Budget,
    config: SessionConfig,
    /// Takes the place of DataFusion's planner.
    planner: Option<Arc<dyn QueryPlanner + Send + Sync>>,
}

impl ProjectRuntime {
    /// A session that only turns a scan of our files into a plan. It optimises no more than that
    /// needs, since the query around the scan is optimised anyway.
    pub fn scan_planner(&self) -> SessionState {
        let mut config = self.config.clone();
        config.options_mut().optimizer.max_passes = 1;
        SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(self.environment.clone())
            .with_optimizer_rules(vec![
                Arc::new(SimplifyExpressions::new()),
                Arc::new(PushDownFilter::new()),
                Arc::new(OptimizeProjections::new()),
            ])
            .with_physical_optimizer_rules(Vec::new())
            .build()
    }

    pub fn context(&self) -> SessionContext {
        let mut state = SessionStateBuilder::new_with_default_features()
            .with_config(self.config.clone())
            .with_runtime_env(self.environment.clone())
            .with_analyzer_rule(Arc::new(SharedDistinct))
            .with_physical_optimizer_rule(Arc::new(ShortBatches));
        if let Some(planner) = &self.planner {
            state = state.with_query_planner(planner.clone());
        }
        let context = SessionContext::new_with_state(state.build());
        for name in UNBOUNDED_FUNCTIONS {
            context.deregister_udf(name);
        }
        context
    }
}
