//! Plans a query that reads little with the least effort. Most of a page's queries read a few thousand
//! rollups. Dividing those among cores, and testing which parts of their files to skip, takes longer
//! than reading them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use crate::rollups::ShortBatches;
use crate::tables::calls::CallsTable;

/// What the names start with of the optimizer rules that move work into a scan.
const SCAN_RULES: [&str; 2] = ["FilterPushdown", "ProjectionPushdown"];

#[derive(Debug)]
pub(crate) struct SmallQueries {
    /// A session with one partition, and none of [`SCAN_RULES`].
    plain: SessionState,
}

impl SmallQueries {
    pub fn new(config: SessionConfig, environment: Arc<RuntimeEnv>) -> Self {
        let mut rules = PhysicalOptimizer::new().rules;
        rules.retain(|rule| !SCAN_RULES.iter().any(|name| rule.name().starts_with(name)));
        rules.push(Arc::new(ShortBatches));
        let plain = SessionStateBuilder::new()
            .with_config(config.with_target_partitions(1))
            .with_runtime_env(environment)
            .with_physical_optimizer_rules(rules);
        Self { plain: plain.build() }
    }
}

fn reads_little(scan: &TableScan) -> Result<bool> {
    let provider = source_as_provider(&scan.source)?;
    let Some(calls) = provider.downcast_ref::<CallsTable>() else { return Ok(false) };
    calls.reads_little(scan.projection.as_ref(), &scan.filters)
}

/// Whether the query is of calls alone, and reads little. A join can make much work of few rows.
fn is_small(query: &LogicalPlan) -> Result<bool> {
    let walk = query.apply_with_subqueries(|node| {
        let is_small = match node {
            LogicalPlan::TableScan(scan) => reads_little(scan)?,
            other => !matches!(other, LogicalPlan::Join(_)),
        };
        Ok(if is_small { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    })?;
    Ok(walk != TreeNodeRecursion::Stop)
}

#[async_trait]
impl QueryPlanner for SmallQueries {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let session = if is_small(query)? { &self.plain } else { session };
        DefaultPhysicalPlanner::default().create_physical_plan(query, session).await
    }
}
