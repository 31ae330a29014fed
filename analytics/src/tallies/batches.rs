//! A filter gathers its output into batches of thousands of rows. One tally may list thousands of
//! ids, so that would copy a whole range's lists, and hold them at once.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;

/// A batch of over half as many passes as it is.
const ROWS_OF_LISTS: usize = 32;

#[derive(Debug)]
pub(crate) struct ShortBatches;

fn shortened(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let has_lists =
        plan.schema().fields().iter().any(|it| matches!(it.data_type(), DataType::List(_)));
    Ok(match plan.downcast_ref::<FilterExec>().filter(|_| has_lists) {
        Some(filter) => Transformed::yes(Arc::new(filter.with_batch_size(ROWS_OF_LISTS)?)),
        None => Transformed::no(plan),
    })
}

impl PhysicalOptimizerRule for ShortBatches {
    fn name(&self) -> &str {
        "short_batches"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(shortened).data()
    }
}
