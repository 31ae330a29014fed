//! The part of each call's User-Agent that decides which client made it.

use arrow::array::{ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use uptake_schemas::{deciding_user_agent, needs_user_agent};

use super::lookup::{lookup, map_texts};

pub(super) fn deciding(names: &ArrayRef, agents: &ArrayRef) -> Result<ArrayRef> {
    // There are few names and thousands of agents, so the names are tested first.
    let name_suffices = map_texts([names.as_string_view()], |[name]| !needs_user_agent(name));
    if !name_suffices.contains(&false) {
        return Ok(new_null_array(&DataType::Utf8View, names.len()));
    }
    let agents = nullif(agents, &BooleanArray::from(name_suffices))?;
    lookup(&[names.clone(), agents], |[name, agent]| {
        Some(deciding_user_agent(name, agent?)?.into())
    })
}
