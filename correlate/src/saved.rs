//! Saving a result, and reading it back.

use crate::server_calls::texts;
use crate::{CorrelateRequest, Correlation, Summary};
use uptake_query::{QueryError, Snapshot, saved_rows};
use uptake_schemas::correlation_schema;

/// Normalises a name for saving. The name becomes part of a SQL table's name, which should need no
/// quotes.
pub fn saved_name(typed: &str) -> Result<String, QueryError> {
    let name = typed.trim().to_ascii_lowercase().replace(['-', ' ', '.'], "_");
    let is_plain = (1..=64).contains(&name.len())
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    is_plain.then_some(name).ok_or(QueryError::InvalidRequest(
        "a name to save under is 1 to 64 letters, digits and `_`".into(),
    ))
}

impl Correlation<'_> {
    /// Whether any of these user or tenant ids appears in the scope or the rows.
    pub fn names_any(&self, ids: &[String]) -> bool {
        let (ids, scope) =
            (foldhash::HashSet::from_iter(ids.iter().map(String::as_str)), &self.about.log.scope);
        let in_rows = self
            .rows
            .iter()
            .flat_map(|it| ["user_id", "tenant_id"].map(|name| texts(it, name)))
            .flatten()
            .flatten();
        scope
            .user
            .iter()
            .chain(&scope.tenant)
            .map(String::as_str)
            .chain(in_rows)
            .any(|it| ids.contains(it))
    }

    /// Saves the mapping and the result, if the request asks for that. An earlier run of the same
    /// name is kept, and renamed.
    pub async fn save(
        &self,
        request: &CorrelateRequest,
        summary: &Summary,
        author: &str,
    ) -> Result<(), QueryError> {
        let project = &self.snapshot.handle;
        if let Some(name) = &request.save_mapping {
            project
                .save_mapping(&saved_name(name)?, serde_json::to_value(&self.mapping)?, author)
                .await?;
        }
        if let Some(name) = &request.save {
            let (about, summary) =
                (serde_json::to_vec(&self.about)?, serde_json::to_value(summary)?);
            project
                .save_run(
                    &saved_name(name)?,
                    (correlation_schema(), self.rows.clone()),
                    about,
                    summary,
                    author,
                )
                .await?;
        }
        Ok(())
    }
}

/// Loads a saved run. Returns `None` if no run has this name.
pub async fn saved_correlation<'a>(
    snapshot: &'a Snapshot,
    name: &str,
) -> Result<Option<Correlation<'a>>, QueryError> {
    let Some(run) = snapshot.metadata.correlations.get(&saved_name(name)?) else { return Ok(None) };
    let about = serde_json::from_slice(&snapshot.handle.about_run(run).await?)?;
    // One partition keeps the order.
    let context = snapshot.context();
    context.state_ref().write().config_mut().options_mut().execution.target_partitions = 1;
    let rows = saved_rows(snapshot, &context, run)?.collect().await?;
    Ok(Some(Correlation { snapshot, about, rows, mapping: Default::default() }))
}
