//! One customer's statement for a period: their usage and their write audit, with nothing of anyone else.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_query::{Condition, Dimension, Filter, QueryError, RowRange, Snapshot};
use uptake_schemas::{Timestamp, count};

use crate::explore::writes::{AuditRow, audit_log};
use crate::metrics::{Figures, Measure, figures_by, note_on_expiry, total_figures};

/// The most writes in a statement. An audit with gaps would mislead, so a longer one is refused.
const MAX_WRITES: usize = 100_000;

/// The calls of one tool, day or user, or all of them.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub name: Option<String>,
    pub calls: u64,
    pub errors: u64,
    pub writes: u64,
    /// It is null if no call names one.
    pub users: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Statement {
    pub tenant: String,
    pub server: Option<String>,
    pub from: Option<DateTime<Utc>>,
    /// The end of the period, which is not included.
    pub to: DateTime<Utc>,
    #[schemars(with = "String")]
    pub timezone: chrono_tz::Tz,
    pub total: Usage,
    pub tools: Vec<Usage>,
    pub days: Vec<Usage>,
    pub users: Vec<Usage>,
    /// Oldest first.
    pub writes: Vec<AuditRow>,
    pub notes: Vec<String>,
}

fn usage(name: Option<&str>, figures: &Figures) -> Usage {
    let Figures { calls, errors, writes, users, .. } = *figures;
    Usage {
        name: name.map(Into::into),
        calls,
        errors,
        writes,
        users: users.filter(|&users| users > 0),
    }
}

/// The statement of a tenant's calls. Of the filter, only the range, the server and the environment count.
pub async fn statement(
    snapshot: &Snapshot,
    tenant: &str,
    filter: &Filter,
) -> Result<Statement, QueryError> {
    let Filter { from, to, server, environment, .. } = filter.clone();
    let conditions = vec![Condition::Is(Dimension::Tenant, Some(tenant.into()))];
    let own = snapshot.select(Filter {
        from,
        to,
        server,
        environment,
        conditions,
        ..Filter::default()
    })?;
    let by = async |dimension| {
        let rows = figures_by(&own, &[dimension], &[Measure::Users]).await?;
        // The tools that this tenant never called are none of its business.
        let called = rows.iter().filter(|row| row.figures.calls > 0);
        Ok(called.map(|row| usage(row.key(dimension), &row.figures)).collect_vec())
    };
    let (total, tools, days, users) = futures::try_join!(
        total_figures(&own, &[Measure::Users]),
        by(Dimension::Tool),
        by(Dimension::Day),
        by(Dimension::User),
    )?;
    let too_many = |writes: u64| {
        let [writes, most] = [writes, MAX_WRITES as u64].map(count);
        QueryError::InvalidRequest(format!(
            "the tenant has {writes} writes in this period, and a statement {most} at most; choose a shorter one"
        ))
    };
    let written = audit_log(&own, RowRange { skip: 0, most: 0 }).await?.total;
    if written > MAX_WRITES {
        return Err(too_many(written as u64));
    }
    let writes = audit_log(&own, RowRange { skip: 0, most: MAX_WRITES }).await?;

    let caveats = [
        (total.calls == 0, "No call of this tenant is recorded in this period."),
        (
            total.estimated,
            "Only a sample of the calls was recorded. The counts are estimates, and the audit lists only the sampled writes.",
        ),
        (
            total.needing_tier > 0,
            "It is not recorded whether some of these tools write, so the audit may be incomplete.",
        ),
    ];
    let notes =
        caveats.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).chain(note_on_expiry(&own));
    Ok(Statement {
        tenant: tenant.into(),
        server: own.filter.server.clone(),
        from: from.map(Timestamp::to_utc),
        to: to.unwrap_or(Timestamp::now()).min(Timestamp::now()).to_utc(),
        timezone: snapshot.calendar.0,
        total: usage(None, &total),
        tools,
        days,
        users,
        writes: writes.rows.into_iter().rev().collect(),
        notes: notes.collect(),
    })
}
