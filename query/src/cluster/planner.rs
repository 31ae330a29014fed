//! Which queries go to workers, and what happens when that fails.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use axum::http::Method;
use bytes::Bytes;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use super::attempt::Attempt;
use super::{Cluster, ClusterCounters, shape};
use crate::functions::UdfSpec;
use crate::tables::calls::CallsTable;

/// A planner that sends large queries to workers. It runs such a query to its end while planning,
/// and returns the rows as the plan. No row gets out before all are there, so a failed run can
/// always start again.
#[derive(Debug)]
pub(crate) struct Distributing {
    pub cluster: Arc<Cluster>,
    pub counters: Arc<ClusterCounters>,
}

#[async_trait]
impl QueryPlanner for Distributing {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let local = DefaultPhysicalPlanner::default().create_physical_plan(query, session).await?;
        if !shape::is_for_workers(
            &local,
            self.cluster.partition_bytes * shape::partitions(session),
        )? {
            return Ok(local);
        }
        let state = session
            .as_any()
            .downcast_ref()
            .ok_or_else(|| internal_datafusion_err!("a foreign session"))?;
        // An error that a user sees is always this process's own. A worker with the wrong data must
        // not make a sound file pass for a damaged one.
        let answer = self.on_workers(query, state).await.unwrap_or_else(|error| {
            self.counters.fallen_back.fetch_add(1, Relaxed);
            tracing::warn!(
                reason = error.strip_backtrace(),
                "running a large query here, not on workers"
            );
            None
        });
        Ok(answer.unwrap_or(local))
    }
}

impl Distributing {
    /// Runs the query on the workers. Returns `None` if there turns out to be nothing to split.
    async fn on_workers(
        &self,
        query: &LogicalPlan,
        state: &SessionState,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let cluster = &self.cluster;
        let links = &cluster.links;
        let specs = specs_of(query)?;
        let mut workers = cluster.workers.clone();
        workers.retain(|url| !links.has_failed_of_late(url));
        loop {
            let id = uuid::Uuid::now_v7().to_string();
            workers = links.tell(&workers, Method::PUT, &id, specs.clone()).await;
            if workers.is_empty() {
                return exec_err!("no worker answers");
            }
            let result = Attempt::new(cluster.clone(), &id, &workers).run(query, state).await;
            let sound = links.tell(&workers, Method::DELETE, &id, Bytes::new()).await;
            if sound == workers {
                self.counters
                    .distributed
                    .fetch_add(u64::from(matches!(result, Ok(Some(_)))), Relaxed);
                return result;
            }
            self.counters.rerun.fetch_add(1, Relaxed);
            workers = sound;
        }
    }
}

/// The definitions of our own functions that the query calls, as JSON by name.
fn specs_of(query: &LogicalPlan) -> Result<Bytes> {
    let mut specs = BTreeMap::new();
    let mut note = |expr: &Expr| {
        if let Expr::ScalarFunction(call) = expr
            && let Some(spec) = UdfSpec::of(&call.func)
            && let Some(other) = specs.insert(call.name().to_owned(), spec.clone())
            && !Arc::ptr_eq(&other, spec)
            && other != *spec
        {
            return exec_err!("two functions are named {}", call.name());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    query.apply_with_subqueries(|node| {
        // The table of calls computes some of its columns with our functions.
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(table) = provider.downcast_ref::<CallsTable>()
        {
            table.columns.definitions().try_for_each(|expr| expr.apply(&mut note).map(drop))?;
        }
        node.apply_expressions(|expr| expr.apply(&mut note))
    })?;
    serde_json::to_vec(&specs)
        .map(Bytes::from)
        .map_err(|error| DataFusionError::External(error.into()))
}
