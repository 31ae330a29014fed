//! Plans a query that reads little with the least effort. Most of a page's queries read a few thousand
//! rollups. Dividing those among cores, and testing which parts of their files to skip, takes longer
//! than reading them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;

use crate::rollups::ShortBatches;
use crate::tables::calls::CallsTable;

/// Name prefixes of the optimizer rules that move work into a scan.
const SCAN_RULES: [&str; 2] = ["FilterPushdown", "ProjectionPushdown"];

#[derive(Debug)]
pub(crate) struct SmallQueries {
    /// A session with one partition.
    one_core: SessionState,
    /// The same, with none of [`SCAN_RULES`].
    plain: SessionState,
}

impl SmallQueries {
    pub fn new(config: SessionConfig, environment: Arc<RuntimeEnv>) -> Self {
        let session = |left_out: &[&str]| {
            let mut rules = PhysicalOptimizer::new().rules;
            rules.retain(|rule| !left_out.iter().any(|name| rule.name().starts_with(name)));
            rules.push(Arc::new(GatherFirst));
            rules.push(Arc::new(CombinePartialFinalAggregate::new()));
            rules.push(Arc::new(ShortBatches));
            SessionStateBuilder::new()
                .with_config(config.clone().with_target_partitions(1))
                .with_runtime_env(environment.clone())
                .with_physical_optimizer_rules(rules)
                .build()
        };
        Self { one_core: session(&[]), plain: session(&SCAN_RULES) }
    }
}

/// A scan of rollups and of single calls has two partitions, which DataFusion aggregates apart and then
/// again together. This rule gathers them first, so that the two aggregations can become one.
#[derive(Debug)]
struct GatherFirst;

fn gathered_first(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let is_plain_partial = |aggregate: &&AggregateExec| {
        *aggregate.mode() == AggregateMode::Partial
            && aggregate.required_input_ordering().iter().all(Option::is_none)
            && aggregate.limit_options().is_none()
    };
    let gathering = plan.downcast_ref::<CoalescePartitionsExec>().filter(|it| it.fetch().is_none());
    let Some((partial, aggregate)) = gathering
        .and_then(|it| Some((it.input(), it.input().downcast_ref().filter(is_plain_partial)?)))
    else {
        return Ok(Transformed::no(plan));
    };
    let gathered = Arc::new(CoalescePartitionsExec::new(aggregate.input().clone()));
    replace_children_if_necessary(partial.clone(), vec![gathered]).map(Transformed::yes)
}

impl PhysicalOptimizerRule for GatherFirst {
    fn name(&self) -> &str {
        "gather_first"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(gathered_first).data()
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

/// Whether the query counts the sessions of only some [parts](crate::Selection::session_parts). The other
/// parts' queries use the other cores, and dividing this one would copy its ids several times.
fn counts_a_part(query: &LogicalPlan) -> Result<bool> {
    let is_of_a_part = |node: &LogicalPlan| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(false) };
        Ok(scan.filters.iter().flat_map(Expr::column_refs).any(|it| it.name == "session_part"))
    };
    query.exists(|node| Ok(matches!(node, LogicalPlan::Aggregate(_)) && node.exists(is_of_a_part)?))
}

#[async_trait]
impl QueryPlanner for SmallQueries {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let session = if is_small(query)? {
            &self.plain
        } else if counts_a_part(query)? {
            &self.one_core
        } else {
            session
        };
        DefaultPhysicalPlanner::default().create_physical_plan(query, session).await
    }
}
