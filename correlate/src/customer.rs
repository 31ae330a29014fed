//! The part of a correlation that can be shared with the customer.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use itertools::Itertools;
use uptake_query::QueryError;
use uptake_schemas::{correlation_schema, plural};

use crate::Correlation;
use crate::server_calls::texts;

/// The start of the note that says what the customer's file omits.
pub const WITHHELD: &str = "Left out of every figure, because it is not certain whose they are";

impl Correlation<'_> {
    /// The tenants of the correlation's calls, in order of name.
    pub fn tenants(&self) -> Vec<&str> {
        let all = self.rows.iter().flat_map(|batch| texts(batch, "tenant_id")).flatten();
        all.unique().sorted().collect()
    }

    /// Whether the customer's file would be refused, or lack rows, until a tenant is named.
    pub fn needs_tenant(&self) -> bool {
        let is_whole = |batch: &RecordBatch| batch["shareable"].as_boolean().false_count() == 0;
        !self.about.log.scope.names_someone()
            && (self.tenants().len() > 1 || !self.rows.iter().all(is_whole))
    }

    /// Sets the tenant of a saved run that was made without one.
    pub fn name_tenant(&mut self, tenant: &str) -> Result<(), QueryError> {
        let mistake = |text: String| Err(QueryError::InvalidRequest(text));
        match &self.about.log.scope.tenant {
            Some(own) if own == tenant => return Ok(()),
            Some(own) => return mistake(format!("this run was made for the tenant `{own}`")),
            None => {}
        }
        let tenants = self.tenants();
        if !tenants.contains(&tenant) {
            let known =
                if tenants.is_empty() { "none".into() } else { tenants.iter().take(10).join(", ") };
            return mistake(format!(
                "no call in this run belongs to the tenant `{tenant}`; its calls name {known}"
            ));
        }
        let is_own = self.about.is_own && tenants.len() == 1;
        for batch in &mut self.rows {
            let rows = texts(batch, "tenant_id").iter().zip(batch["shareable"].as_boolean());
            let is_theirs = |(of_call, was_shareable): (Option<&str>, _)| match of_call {
                Some(of_call) => Some(of_call == tenant),
                None => Some(is_own && was_shareable == Some(true)),
            };
            let mut columns = batch.columns().to_vec();
            columns[correlation_schema().index_of("shareable")?] =
                Arc::new(BooleanArray::from_iter(rows.map(is_theirs)));
            *batch = RecordBatch::try_new(batch.schema(), columns)?;
        }
        (self.about.is_own, self.about.log.scope.tenant) = (is_own, Some(tenant.into()));
        Ok(())
    }

    /// Keeps only the rows that are known to belong to the customer, and removes internal notes.
    pub fn for_customer(mut self) -> Result<Self, QueryError> {
        let count =
            |rows: &[RecordBatch]| rows.iter().map(RecordBatch::num_rows).sum::<usize>() as u64;
        let all = count(&self.rows);
        let shareable = |batch| filter_record_batch(batch, batch["shareable"].as_boolean());
        self.rows = self.rows.iter().map(shareable).try_collect()?;
        if self.tenants().len() > 1 {
            let reason = "the log's calls belong to several tenants; give --tenant, to say whom the file is for";
            return Err(QueryError::InvalidRequest(reason.into()));
        }
        let withheld = all - count(&self.rows);
        self.about.notes = Vec::from_iter(
            (withheld > 0).then(|| format!("{WITHHELD}: {}.", plural(withheld, "record"))),
        );
        let unknown = self
            .rows
            .iter()
            .map(|batch| {
                batch["gateway_outcome"].null_count().saturating_sub(batch["line"].null_count())
            })
            .sum::<usize>();
        self.about.notes.extend((unknown > 0).then(|| {
            format!(
                "The log does not say how {} ended, so failures among them are not counted.",
                plural(unknown as u64, "request")
            )
        }));
        if !self.about.is_own {
            self.about.log.skipped.clear();
            self.about.log.bad_rows.clear();
            self.about.log.columns.ignored.clear();
        }
        Ok(self)
    }
}
