//! `count(DISTINCT text)` by group, as `count_texts`. DataFusion gives each group a table of texts of
//! its own, which takes some 40 KiB however few it holds.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::texts;

#[derive(Debug)]
pub(crate) struct SharedDistinct;

fn as_count_texts(expr: Expr, input: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::AggregateFunction(AggregateFunction { func, params }) = &expr else {
        return Ok(Transformed::no(expr));
    };
    let is_text = |it: &Expr| it.get_type(input).is_ok_and(|it| it == DataType::Utf8View);
    let is_of_text = matches!(&params.args[..], [only] if is_text(only));
    if !(func.name() == "count" && params.distinct && params.order_by.is_empty() && is_of_text) {
        return Ok(Transformed::no(expr));
    }
    let mut params = params.clone();
    params.distinct = false;
    let func = Arc::new(texts::function());
    Ok(Transformed::yes(Expr::AggregateFunction(AggregateFunction { func, params })))
}

impl AnalyzerRule for SharedDistinct {
    fn name(&self) -> &str {
        "shared_distinct"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |plan: LogicalPlan| {
            let input = match &plan {
                LogicalPlan::Aggregate(it) if !it.group_expr.is_empty() => it.input.clone(),
                _ => return Ok(Transformed::no(plan)),
            };
            let names = NamePreserver::new(&plan);
            plan.map_expressions(|expr| {
                let name = names.save(&expr);
                let expr = expr.transform_up(|it| as_count_texts(it, input.schema()))?;
                Ok(expr.update_data(|it| name.restore(it)))
            })
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}
