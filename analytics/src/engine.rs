//! DataFusion, set up for one snapshot's queries.

use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::cache::cache_manager::{CacheManagerConfig, FileMetadataCache};
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::object_store::path::Path;
use datafusion::prelude::*;
use uptake_store::{Meters, Store};

use crate::budget::Budget;
use crate::cluster::{Cluster, Distributing};
use crate::rollups::ShortBatches;
use crate::scan::STORED;
use crate::spill::SpillSpace;
use crate::{QueryError, functions};

/// For the whole process. Files never change, and no two have one name.
static FOOTERS: LazyLock<Arc<FileMetadataCache>> =
    LazyLock::new(|| RuntimeEnv::default().cache_manager.get_file_metadata_cache());
const FOOTER_BYTES: usize = 96 << 20;

pub(crate) fn forget(file: &Path) {
    FOOTERS.remove(file);
}

#[derive(Clone)]
pub(crate) struct Engine {
    /// Holds the memory limit and the object stores.
    runtime: Arc<RuntimeEnv>,
    config: SessionConfig,
    cluster: Option<&'static Cluster>,
}

impl Engine {
    /// Its queries count toward the share of the project that has these meters.
    pub fn new(meters: &Arc<Meters>) -> Result<Self, QueryError> {
        let spills = Arc::new(SpillSpace::new(Budget::of_spill(meters)));
        let caches = CacheManagerConfig::default()
            .with_file_metadata_cache(Some(FOOTERS.clone()))
            .with_metadata_cache_limit(FOOTER_BYTES);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Budget::of_memory(meters)))
            .with_disk_manager_builder(DiskManagerBuilder::default().with_temp_file_factory(spills))
            .with_cache_manager(caches);
        Ok(Self {
            runtime: runtime.build_arc()?,
            // Leaf pushdown fails on a query that reads an attribute beside a column which the plan replaces.
            config: SessionConfig::new()
                .with_information_schema(true)
                .set_bool("datafusion.optimizer.enable_leaf_expression_pushdown", false),
            cluster: Cluster::chosen(),
        })
    }

    /// Its queries spawn no work, so they keep off the threads that take in spans.
    pub fn on_one_core(meters: &Arc<Meters>) -> Result<Self, QueryError> {
        let engine = Self::new(meters)?;
        Ok(Self { config: engine.config.with_target_partitions(1), cluster: None, ..engine })
    }

    /// It reaches the store's files, and no others.
    pub fn of_worker(store: &Store) -> Result<Arc<RuntimeEnv>, QueryError> {
        let runtime = Self::new(&Arc::default())?.runtime;
        runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        runtime.register_object_store(ObjectStoreUrl::parse(STORED)?.as_ref(), store.objects());
        Ok(runtime)
    }

    pub fn runtime(&self) -> &RuntimeEnv {
        &self.runtime
    }

    pub fn context(&self) -> SessionContext {
        let mut state = SessionStateBuilder::new_with_default_features()
            .with_config(self.config.clone())
            .with_runtime_env(self.runtime.clone())
            .with_analyzer_rule(Arc::new(functions::SharedDistinct))
            .with_physical_optimizer_rule(Arc::new(ShortBatches));
        if let Some(cluster) = self.cluster {
            state = state.with_query_planner(Arc::new(Distributing(cluster)));
        }
        let context = SessionContext::new_with_state(state.build());
        // Each makes a value of any size from a number, outside the memory limit.
        for name in
            ["repeat", "lpad", "rpad", "array_repeat", "array_resize", "range", "generate_series"]
        {
            context.deregister_udf(name);
        }
        context
    }
}

/// For our own queries. Users' SQL does not get them, so they can change.
pub(crate) fn with_aggregates(context: SessionContext) -> SessionContext {
    functions::aggregates().for_each(|function| context.register_udaf(function));
    context
}
