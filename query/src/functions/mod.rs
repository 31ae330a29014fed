//! The one registry of Uptake's own SQL functions.

mod agents;
mod among;
mod buckets;
mod days;
mod distinct;
mod gathered_ids;
pub(crate) mod ids;
mod lookup;
mod members;
pub(crate) mod mergeable;
mod numbered_ids;
pub(crate) mod percentiles;
mod requests;
mod resource;
mod spec;
mod texts;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionContext;
use uptake_schemas::{Calendar, ClientCatalogue, Plan};

use crate::Dimension;
use crate::tool_catalog::ToolCatalog;
pub use among::{hash_of, is_among, is_among_hashes};
pub(crate) use distinct::SharedDistinct;
pub use ids::IdKey;
pub use lookup::map_texts;
pub(crate) use spec::UdfSpec;

#[derive(Clone)]
pub struct Functions {
    pub plan_tool: ScalarUDF,
    pub tier: ScalarUDF,
    pub product: ScalarUDF,
    pub audience: ScalarUDF,
    pub local_day: ScalarUDF,
    pub local_week: ScalarUDF,
    pub local_hour: ScalarUDF,
    pub local_minute: ScalarUDF,
    pub resource_map: ScalarUDF,
}

impl Functions {
    pub fn new(plan: Option<&Plan>, tools: &Arc<ToolCatalog>, calendar: Calendar) -> Self {
        let clients = Arc::new(plan.map(ClientCatalogue::new).unwrap_or_default());
        Self {
            plan_tool: UdfSpec::PlanTool(tools.clone()).named("plan_tool"),
            tier: UdfSpec::Tier(tools.clone()).named("tier"),
            product: UdfSpec::Product(clients.clone()).named("product"),
            audience: UdfSpec::Audience(clients).named("audience"),
            local_day: local_day(calendar),
            local_week: UdfSpec::LocalWeek(calendar.0).named("local_week"),
            local_hour: UdfSpec::LocalClock(Dimension::Hour, calendar.0).named("local_hour"),
            local_minute: UdfSpec::LocalClock(Dimension::Minute, calendar.0).named("local_minute"),
            resource_map: UdfSpec::ResourceMap.named("resource_map"),
        }
    }
}

pub(crate) fn local_day(calendar: Calendar) -> ScalarUDF {
    UdfSpec::LocalDay(calendar.0).named("local_day")
}

/// Adds our own aggregates to a session. Users' SQL does not get them, so they are free to change.
pub(crate) fn with_aggregates(context: SessionContext) -> SessionContext {
    let aggregates = [
        gathered_ids::count(),
        numbered_ids::count(),
        ids::merge(),
        percentiles::percentiles(),
        texts::function(),
    ];
    aggregates.into_iter().for_each(|function| context.register_udaf(function));
    context
}
