//! What in a physical plan can be split, and what must stay whole.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, collect_partitioned, replace_children_if_necessary,
};
use datafusion_distributed::{BroadcastExec, DesiredTaskCountEvent, DesiredTaskCountEventResponse};

use crate::tables::scan::is_stored;

type Plan = Arc<dyn ExecutionPlan>;

/// The number of partitions to plan with. It is at least two, since one partition cannot be split.
pub(super) fn partitions(session: &dyn Session) -> usize {
    session.config().target_partitions().max(2)
}

fn files_of(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// Whether a plan reads enough to be worth splitting, and can be split. A scalar subquery or a
/// recursion passes its rows on in memory, so it cannot cross machines.
pub(super) fn is_for_workers(plan: &Plan, most_local_bytes: usize) -> Result<bool> {
    let is_large = |scan: &FileScanConfig| {
        let files = scan.file_groups.iter().flat_map(|group| group.iter());
        is_stored(scan)
            && files.map(|file| file.effective_size()).sum::<u64>() > most_local_bytes as u64
    };
    Ok(plan.exists(|node| Ok(files_of(node).is_some_and(is_large)))?
        && !plan.exists(|node| {
            Ok(node.is::<ScalarSubqueryExec>() || node.is::<RecursiveQueryExec>())
        })?)
}

/// Replaces each scan of files that only this process has with their rows, which then travel with
/// the plan.
pub(super) async fn with_unrefined_rows(plan: Plan, context: &Arc<TaskContext>) -> Result<Plan> {
    if files_of(&plan).is_some_and(|scan| !is_stored(scan)) {
        let rows = collect_partitioned(plan.clone(), context.clone()).await?;
        return Ok(MemorySourceConfig::try_new_exec(&rows, plan.schema(), None)?);
    }
    let mut children = Vec::new();
    for child in plan.children() {
        children.push(Box::pin(with_unrefined_rows(child.clone(), context)).await?);
    }
    replace_children_if_necessary(plan, children)
}

/// Keeps a step over one partition in one task. Such an aggregate, sort or limit is planned without
/// a merging step, so each task would apply it to its own part alone.
pub(super) fn keep_one_partition_whole(
    event: DesiredTaskCountEvent,
) -> Option<Result<DesiredTaskCountEventResponse>> {
    let plan = event.plan;
    let is_copied_to_all = plan.children().iter().any(|child| child.is::<BroadcastExec>());
    let is_plain_scan = files_of(plan).is_some_and(|scan| scan.limit.is_none());
    let is_whole =
        plan.output_partitioning().partition_count() == 1 && !is_copied_to_all && !is_plain_scan;
    is_whole.then(|| Ok(DesiredTaskCountEventResponse::maximum(1)))
}
