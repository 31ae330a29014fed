//! Which input schema each tool had at each time, going by the server's listings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::expr::is_within;
use uptake_query::{Filter, QueryError, Selection};
use uptake_schemas::{ArgumentSchema, Calendar, Interval, ListedTool, Timestamp};

/// With more changes than this in a day, one version is serving several schemas at once.
const MAX_CHANGES_IN_A_DAY: usize = 4;

const BY_DAY: &str = "
SELECT server, environment, server_version, listing, array_concat(array_agg(first), array_agg(last)) AS times
FROM (SELECT server, environment, server_version, listing, min(time) AS first, max(last_time) AS last
      FROM selected WHERE NOT set_aside GROUP BY 1, 2, 3, 4, local_day(time))
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4";
const BY_MINUTE: &str = "
SELECT server, environment, server_version, listing, array_agg(first) AS times
FROM (SELECT server, environment, server_version, listing, min(time) AS first
      FROM selected WHERE NOT set_aside AND listing IS NOT NULL GROUP BY 1, 2, 3, 4, local_minute(time))
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4";

/// One version of one server in one environment.
#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deployment {
    pub server: Option<String>,
    pub environment: Option<String>,
    pub server_version: Option<String>,
}

/// A listing, and some of the times at which it was seen.
#[derive(Deserialize)]
struct Seen {
    #[serde(flatten)]
    deployment: Deployment,
    listing: String,
    times: Vec<DateTime<Utc>>,
}

/// A tool's schema at one time. It is `None` where it is not known which one was in force.
pub(super) type Schema = Option<Arc<ArgumentSchema>>;
/// In order of time.
type Sightings = Vec<(Timestamp, Schema)>;

/// The schemas of every tool, by its name and then by deployment.
#[derive(Default)]
pub(super) struct Schemas(BTreeMap<String, BTreeMap<Deployment, Sightings>>);

fn changes_in(sightings: &Sightings) -> impl Iterator<Item = Timestamp> {
    sightings.iter().tuple_windows().filter(|(old, new)| old.1 != new.1).map(|(_, new)| new.0)
}

/// The last sighting up to a time.
fn latest(sightings: &Sightings, time: Timestamp) -> Option<&(Timestamp, Schema)> {
    sightings[..sightings.partition_point(|it| it.0 <= time)].last()
}

impl Schemas {
    /// Those that the selection's server has listed, up to the end of its range.
    pub async fn of(selection: &Selection<'_>) -> Result<Self, QueryError> {
        let Selection { snapshot, filter } = selection;
        let from = snapshot.tools.listings_lost_until.map(|lost| Interval::at(lost).end());
        let (server, to) = (filter.server.clone(), filter.to.max(filter.to.and(from)));
        let all = snapshot.select(Filter { server, from, to, ..Filter::default() })?;
        let mut schemas = Self::default();
        schemas.add(all.fetch(all.listing_rollups()?, BY_DAY).await?)?;
        // Rollups give only a listing's first and last time of a day, and a schema may have come and gone.
        let days = schemas.changes().into_iter().map(|time| snapshot.calendar.day_of(time)).dedup();
        let days =
            days.map(|day| snapshot.calendar.whole(day)).filter(|day| day.overlaps(filter.time()));
        for day in days.collect_vec() {
            schemas.add(all.fetch(all.rows()?.filter(is_within(day))?, BY_MINUTE).await?)?;
        }
        schemas.forget_unsettled_days(snapshot.calendar);
        Ok(schemas)
    }

    fn add(&mut self, listings: Vec<Seen>) -> Result<(), QueryError> {
        for Seen { deployment, listing, times } in listings {
            for tool in serde_json::from_str::<Vec<ListedTool>>(&listing)? {
                let (schema, deployments) =
                    (tool.input.map(Arc::new), self.0.entry(tool.name).or_default());
                let sightings = deployments.entry(deployment.clone()).or_default();
                sightings.extend(times.iter().map(|&time| (time.into(), schema.clone())));
            }
        }
        self.0.values_mut().flat_map(BTreeMap::values_mut).for_each(|it| it.sort_by_key(|it| it.0));
        Ok(())
    }

    fn forget_unsettled_days(&mut self, calendar: Calendar) {
        for sightings in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            let changes = changes_in(sightings).counts_by(|time| calendar.day_of(time));
            let is_unsettled =
                |time| changes.get(&calendar.day_of(time)) > Some(&MAX_CHANGES_IN_A_DAY);
            sightings.iter_mut().filter(|it| is_unsettled(it.0)).for_each(|it| it.1 = None);
        }
    }

    /// The times at which a schema changed with no change of version, in order.
    pub fn changes(&self) -> Vec<Timestamp> {
        let all = self.0.values().flat_map(BTreeMap::values).flat_map(changes_in);
        BTreeSet::from_iter(all).into_iter().collect()
    }

    /// The times at which a version was first listed, where its schema was not known until then.
    pub fn first_listings(&self) -> impl Iterator<Item = Timestamp> {
        self.0.iter().flat_map(move |(tool, deployments)| {
            deployments.iter().filter_map(move |(deployment, sightings)| {
                let (first, _) = sightings.first()?;
                let before = Interval::at(*first - Duration::from_nanos(1));
                self.in_force(deployment, tool, before).is_none().then_some(*first)
            })
        })
    }

    /// The schema that a deployment's tool had throughout this time, if that is known.
    pub fn in_force(&self, deployment: &Deployment, tool: &str, time: Interval) -> Schema {
        let deployments = self.0.get(tool)?;
        let own = deployments.get(deployment);
        if let Some((sightings, (_, schema))) =
            own.and_then(|it| Some((it, latest(it, time.first)?)))
        {
            let has_changed =
                changes_in(sightings).any(|change| time.first < change && change <= time.last);
            return schema.clone().filter(|_| !has_changed);
        }
        // This version had not been listed yet. The last schema stands, unless the next one differs.
        let is_alike = |it: &Deployment| {
            it.server == deployment.server
                && (it.environment == deployment.environment
                    || it.server_version == deployment.server_version)
        };
        let others =
            || deployments.iter().filter(|(it, _)| is_alike(it)).map(|(_, sightings)| sightings);
        let (_, schema) = others().filter_map(|it| latest(it, time.first)).max_by_key(|it| it.0)?;
        let next_of_others =
            || others().flatten().filter(|it| it.0 > time.first).min_by_key(|it| it.0);
        let next = own.and_then(|it| it.first()).or_else(next_of_others);
        schema.clone().filter(|_| next.is_none_or(|(_, next)| next == schema))
    }
}
