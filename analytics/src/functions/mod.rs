//! The one registry of Uptake's own SQL functions.

mod among;
mod days;
mod distinct;
mod ids;
mod mergeable;
mod percentiles;
mod resource;

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{AggregateUDF, ColumnarValue, ScalarUDF, Volatility, create_udf};
use foldhash::HashMap;
use uptake_schemas::{Audience, ClientCatalogue, Plan};

use crate::Calendar;
use crate::tools::Tools;
pub(crate) use among::is_among;
pub(crate) use distinct::SharedDistinct;

#[derive(Clone)]
pub(crate) struct Functions {
    /// `(server, tool)`: the tool's name, with aliases folded.
    pub plan_tool: ScalarUDF,
    /// `(server, tool)`
    pub tier: ScalarUDF,
    /// `(client_name, user_agent, client_header)`
    pub product: ScalarUDF,
    /// `(client_name, user_agent, client_header)`, before the plan's test users and tenants.
    pub audience: ScalarUDF,
    pub local_day: ScalarUDF,
    pub local_week: ScalarUDF,
    pub resource_map: ScalarUDF,
}

impl Functions {
    pub fn new(plan: Option<&Plan>, tools: &Arc<Tools>, calendar: Calendar) -> Self {
        let clients = Arc::new(plan.map(ClientCatalogue::new).unwrap_or_default());
        let (names, tiers, products) = (tools.clone(), tools.clone(), clients.clone());
        Self {
            plan_tool: lookup("plan_tool", move |[server, tool]| {
                Some(names.planned_name(server, tool?).to_owned())
            }),
            tier: lookup("tier", move |[server, tool]| Some(tiers.tier(server, tool).to_owned())),
            product: lookup("product", move |[name, agent, header]| {
                Some(products.identify(name, agent, header)?.product)
            }),
            audience: lookup("audience", move |[name, agent, header]| {
                let client = clients.identify(name, agent, header);
                Some(client.map_or(Audience::Unknown, |client| client.audience).to_string())
            }),
            local_day: local_day(calendar),
            local_week: days::function("local_week", calendar, Calendar::monday_of),
            resource_map: resource::function(),
        }
    }
}

/// The aggregates of our own queries.
pub(crate) fn aggregates() -> impl Iterator<Item = AggregateUDF> {
    ids::functions().into_iter().chain(percentiles::functions())
}

pub(crate) fn local_day(calendar: Calendar) -> ScalarUDF {
    days::function("local_day", calendar, std::convert::identity)
}

/// A function from text columns to text, run once for each distinct input in a batch.
pub(crate) fn lookup<const N: usize>(
    name: &str,
    find: impl Fn([Option<&str>; N]) -> Option<String> + Send + Sync + 'static,
) -> ScalarUDF {
    let run = move |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let columns: [_; N] = std::array::from_fn(|index| arrays[index].as_string_view());
        // Texts out of one dictionary have equal views, which are quicker to compare.
        let (mut by_view, mut by_text) = (HashMap::default(), HashMap::default());
        let mut results = Vec::new();
        let place = |row| {
            let views =
                columns.map(|it| if it.is_valid(row) { it.views()[row] } else { u128::MAX });
            *by_view.entry(views).or_insert_with(|| {
                let input = columns.map(|column| column.is_valid(row).then(|| column.value(row)));
                *by_text.entry(input).or_insert_with(|| {
                    results.push(find(input));
                    results.len() as u32 - 1
                })
            })
        };
        let places = UInt32Array::from_iter_values((0..columns[0].len()).map(place));
        Ok(ColumnarValue::Array(take(&StringViewArray::from(results), &places, None)?))
    };
    let text = DataType::Utf8View;
    create_udf(name, vec![text.clone(); N], text, Volatility::Immutable, Arc::new(run))
}
