//! The one registry of Uptake's own SQL functions.

mod among;
mod days;
mod distinct;
mod ids;
mod lookup;
mod members;
mod mergeable;
mod percentiles;
mod recipe;
mod resource;

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use uptake_schemas::{Calendar, ClientCatalogue, Plan};

use crate::tools::Tools;
pub(crate) use among::{hash_of, is_among};
pub(crate) use distinct::SharedDistinct;
pub(crate) use recipe::Recipe;

#[derive(Clone)]
pub(crate) struct Functions {
    pub plan_tool: ScalarUDF,
    pub tier: ScalarUDF,
    pub product: ScalarUDF,
    pub audience: ScalarUDF,
    pub local_day: ScalarUDF,
    pub local_week: ScalarUDF,
    pub resource_map: ScalarUDF,
}

impl Functions {
    pub fn new(plan: Option<&Plan>, tools: &Arc<Tools>, calendar: Calendar) -> Self {
        let clients = Arc::new(plan.map(ClientCatalogue::new).unwrap_or_default());
        Self {
            plan_tool: Recipe::PlanTool(tools.clone()).named("plan_tool"),
            tier: Recipe::Tier(tools.clone()).named("tier"),
            product: Recipe::Product(clients.clone()).named("product"),
            audience: Recipe::Audience(clients).named("audience"),
            local_day: local_day(calendar),
            local_week: Recipe::LocalWeek(calendar.0).named("local_week"),
            resource_map: Recipe::ResourceMap.named("resource_map"),
        }
    }
}

/// The aggregates of our own queries.
pub(crate) fn aggregates() -> impl Iterator<Item = AggregateUDF> {
    ids::functions().into_iter().chain(percentiles::functions())
}

pub(crate) fn local_day(calendar: Calendar) -> ScalarUDF {
    Recipe::LocalDay(calendar.0).named("local_day")
}
