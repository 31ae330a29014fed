//! The tool listings that a server has given.

use chrono::{DateTime, NaiveDate, Utc};
use serde::Deserialize;
use uptake_gates::Listing;
use uptake_query::{QueryError, Selection, collect};

const LISTINGS: &str = "
    SELECT listing, server_version AS version, min(time) AS first, max(last_time) AS last,
           array_agg(DISTINCT local_day(time)) AS days
    FROM selected WHERE NOT set_aside GROUP BY 1, 2 ORDER BY 4, 3, 1, 2";

/// The distinct listings in the selection. The last one is the latest.
pub(crate) async fn listings_in(selection: &Selection<'_>) -> Result<Vec<Listing>, QueryError> {
    #[derive(Deserialize)]
    struct Stored {
        listing: String,
        version: Option<String>,
        first: DateTime<Utc>,
        last: DateTime<Utc>,
        days: Vec<NaiveDate>,
    }
    let rows = selection.listing_rollups()?;
    let parse = |Stored { listing, version, first, last, days }| {
        Ok(Listing { tools: serde_json::from_str(&listing)?, version, first, last, days })
    };
    collect(selection.query(rows, LISTINGS).await?).await?.into_iter().map(parse).collect()
}
