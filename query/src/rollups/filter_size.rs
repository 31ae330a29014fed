//! An optimizer rule that keeps batches of rollups short. A filter normally gathers thousands of
//! rows into each batch. One rollup may hold thousands of ids, so that would copy and hold the
//! sets of a whole range at once.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;

/// The batch size of a filter whose rows hold sets. A batch of over half this size passes through
/// uncopied.
const ROWS_OF_SETS: usize = 256;

#[derive(Debug)]
pub(crate) struct ShortBatches;

fn shortened(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let has_sets = plan.schema().fields().iter().any(|it| *it.data_type() == DataType::BinaryView);
    Ok(match plan.downcast_ref::<FilterExec>().filter(|_| has_sets) {
        Some(filter) => Transformed::yes(Arc::new(filter.with_batch_size(ROWS_OF_SETS)?)),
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

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, BinaryViewArray, Int32Array, RecordBatch};
    use datafusion::prelude::*;

    use super::*;

    #[tokio::test]
    async fn a_filter_gathers_no_more_rows_of_sets_than_it_must() {
        let sets = BinaryViewArray::from_iter_values([[0; 8]; 10]);
        let columns: [(_, ArrayRef); 2] =
            [("number", Arc::new(Int32Array::from_iter_values(0..10))), ("set", Arc::new(sets))];
        let batches = vec![RecordBatch::try_from_iter(columns).unwrap(); 100];
        let state = datafusion::execution::SessionStateBuilder::new_with_default_features()
            .with_config(SessionConfig::new().with_target_partitions(1))
            .with_physical_optimizer_rule(Arc::new(ShortBatches));
        let rows = SessionContext::from(state.build()).read_batches(batches).unwrap();
        let rows = rows.filter(col("number").gt(lit(0))).unwrap();
        let longest = async |rows: DataFrame| {
            rows.collect().await.unwrap().iter().map(RecordBatch::num_rows).max()
        };
        assert_eq!(longest(rows.clone()).await, Some(ROWS_OF_SETS));
        assert_eq!(longest(rows.select_columns(&["number"]).unwrap()).await, Some(900));
    }
}
