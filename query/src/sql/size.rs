//! Limits on the size of a user's query. Planning cannot be interrupted, so these are checked first.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{ObjectName, Query, Statement, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::QueryError;

/// The most words and operators in a query. A chain of operators is a tree as deep as it is long,
/// and planning recurses over it.
const MAX_WORDS: usize = 2000;
/// The most times that a query may read a table. A `WITH` table is planned again for each use, so a
/// short query can double this number on every line.
const MAX_TABLE_READS: usize = 1000;
/// The most nodes in one expression, once its columns are replaced by their definitions.
const MAX_EXPRESSION_NODES: usize = 20_000;

/// Refuses a query with over [`MAX_WORDS`] words. Numbers, strings and commas are not counted.
pub(super) fn refuse_if_long(query: &str) -> Result<(), QueryError> {
    let tokens = Tokenizer::new(&GenericDialect, query).tokenize();
    let tokens = tokens.map_err(|error| QueryError::InvalidRequest(error.to_string()))?;
    let is_free = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
        )
    };
    if tokens.iter().filter(|token| !is_free(token)).count() > MAX_WORDS {
        let advice = format!(
            "the query is too long: it may have {MAX_WORDS} words and operators. Use IN for a long OR"
        );
        return Err(QueryError::InvalidRequest(advice));
    }
    Ok(())
}

/// Refuses a query that has over [`MAX_TABLE_READS`] once its `WITH` tables are expanded.
pub(super) fn refuse_if_complex(statement: &Statement) -> Result<(), QueryError> {
    if statement.visit(&mut ReadCounter::default()).is_break() {
        return Err(QueryError::InvalidRequest(format!(
            "the query is too complex: it reads tables over {MAX_TABLE_READS} times. A WITH table's reads count again each time it is used"
        )));
    }
    Ok(())
}

/// Counts a statement's reads of tables, and stops at the limit.
#[derive(Default)]
struct ReadCounter {
    total: usize,
    /// The total at the start of each query that is being visited, outermost first.
    total_at_start: Vec<usize>,
    /// The names of the `WITH` tables, by the address of their queries.
    names: HashMap<*const Query, String>,
    /// The reads that one use of a `WITH` table stands for, by its name in lower case.
    reads_of: HashMap<String, usize>,
}

impl Visitor for ReadCounter {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.total_at_start.push(self.total);
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *table.query, table.alias.name.value.to_lowercase());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let reads = self.total - self.total_at_start.pop().unwrap_or(0);
        if let Some(name) = self.names.remove(&std::ptr::from_ref(query)) {
            // Two scopes may use one name, so the larger count is kept.
            let known = self.reads_of.entry(name).or_default();
            *known = reads.max(*known);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, table: &ObjectName) -> ControlFlow<()> {
        let name = table.0.last().and_then(|part| part.as_ident());
        let expanded = name.and_then(|name| self.reads_of.get(&name.value.to_lowercase()));
        self.total += 1 + expanded.unwrap_or(&0);
        if self.total > MAX_TABLE_READS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

/// Refuses a plan in which an expression would have over [`MAX_EXPRESSION_NODES`] once the columns
/// that it names are replaced by their definitions, as the optimizer does when it moves a filter.
pub(super) fn refuse_if_expressions_explode(plan: &LogicalPlan) -> Result<(), QueryError> {
    expanded_sizes(plan).map(drop).map_err(|_| {
        QueryError::InvalidRequest(
            "the query is too complex: its columns are defined from each other too many times"
                .into(),
        )
    })
}

/// By name, the number of nodes in each column's expanded definition. Fails past the limit.
fn expanded_sizes(plan: &LogicalPlan) -> datafusion::error::Result<HashMap<String, usize>> {
    plan.apply_subqueries(|subquery| {
        expanded_sizes(subquery).map(|_| TreeNodeRecursion::Continue)
    })?;
    let mut of_inputs = HashMap::<String, usize>::new();
    for input in plan.inputs() {
        let sizes = expanded_sizes(input)?;
        // A union matches columns by position, and takes their names from its first input.
        let named_by = if let LogicalPlan::Union(_) = plan { plan } else { input };
        for (field, named) in input.schema().fields().iter().zip(named_by.schema().fields()) {
            let size = of_inputs.entry(named.name().clone()).or_default();
            *size = sizes.get(field.name()).map_or(1, |&own| own).max(*size);
        }
    }
    let mut sizes = of_inputs.clone();
    for expression in plan.expressions() {
        let mut size = 0;
        expression.apply(|node| {
            size += node.try_as_col().and_then(|column| of_inputs.get(&column.name)).unwrap_or(&1);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if size > MAX_EXPRESSION_NODES {
            return plan_err!("an expression is too large");
        }
        sizes.insert(expression.qualified_name().1, size);
    }
    Ok(sizes)
}
