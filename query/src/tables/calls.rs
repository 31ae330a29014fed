//! The stored `calls` table as queries see it.

use datafusion::prelude::*;
use uptake_schemas::{ERASED, Table, Twin};
use uptake_store::{DataFile, TableSnapshot};

use super::scan::scan;
use crate::QueryError;
use crate::expr::{holds, is_value};

/// Scans the stored `calls` table, hides erased ids and the unmerged first report of each pair of
/// twins, and adds the columns `more`.
pub(crate) fn stored_rows<const N: usize>(
    context: &SessionContext,
    tables: &TableSnapshot,
    is_wanted: impl Fn(&DataFile) -> bool,
    more: [Expr; N],
) -> Result<DataFrame, QueryError> {
    as_shown(scan(context, tables, Table::Calls, is_wanted)?, tables, more)
}

pub(crate) fn as_shown<const N: usize>(
    rows: DataFrame,
    tables: &TableSnapshot,
    more: [Expr; N],
) -> Result<DataFrame, QueryError> {
    // An erased caller is attributed, but does not count as a user.
    let has_erased = !tables.retention_state().erased.is_empty();
    let was_erased =
        |name: &str| if has_erased { holds(col(name).eq(lit(ERASED))) } else { lit(false) };
    let column = |name: &String| match name.as_str() {
        "user_id" | "tenant_id" | "token_id" if has_erased => {
            nullif(col(name), lit(ERASED)).alias(name)
        }
        _ => ident(name),
    };
    let has_twins = tables.files(Table::Calls).any(|file| file.summary.has_twins);
    let rows = match has_twins {
        true => rows.filter(is_value(col("twin"), Twin::Lead.as_str()).is_not_true())?,
        false => rows,
    };
    let stored = Table::Calls.schema();
    let columns = stored.fields().iter().map(|field| column(field.name())).chain([
        was_erased("user_id").or(was_erased("token_id")).alias("erased"),
        was_erased("user_id").alias("had_user"),
        was_erased("token_id").alias("had_token"),
    ]);
    Ok(rows.select(Vec::from_iter(columns.chain(more)))?)
}
