//! Each scalar function as data, so that a worker can make the very one that a query was planned with.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};
use chrono_tz::Tz;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use serde::{Deserialize, Serialize};
use uptake_schemas::{Attributes, Audience, Calendar, ClientCatalogue};

use super::lookup::lookup;
use super::{IdKey, agents, among, days, ids, percentiles, requests, resource};
use crate::Dimension;
use crate::tool_catalog::ToolCatalog;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum UdfSpec {
    /// `(server, tool)`: the tool's name, with aliases folded.
    PlanTool(Arc<ToolCatalog>),
    /// `(server, tool)`
    Tier(Arc<ToolCatalog>),
    /// `(client_name, user_agent, client_header)`
    Product(Arc<ClientCatalogue>),
    /// `(client_name, user_agent, client_header)`, before the plan's test users and tenants.
    Audience(Arc<ClientCatalogue>),
    /// `(id)`
    Label(BTreeMap<String, String>),
    /// `(text)`: whether its hash is one of these.
    Among(foldhash::HashSet<u64>),
    /// `(hash)`: whether it is one of these.
    AmongHashes(foldhash::HashSet<u64>),
    /// `(client_name, user_agent)`: see [`uptake_schemas::deciding_user_agent`].
    DecidingAgent,
    /// `(id)`
    IdHash(IdKey),
    /// `(hash)`: a set of that one id.
    IdSet,
    /// `(duration, weight)`: a histogram of that one call.
    Histogram,
    /// `(session_hash, day, server, tool, arguments_hash)`
    RequestHash,
    LocalDay(Tz),
    LocalWeek(Tz),
    /// `(time)`: the key of the hour or the minute that holds it.
    LocalClock(Dimension, Tz),
    ResourceMap,
}

impl UdfSpec {
    /// Makes the function. Within one query a name must stand for one spec, or the query cannot go
    /// to workers.
    pub fn named(self, name: &str) -> ScalarUDF {
        let signature = Signature::exact(self.types().0, Volatility::Immutable);
        ScalarUDF::new_from_impl(Function { name: name.into(), signature, spec: self.into() })
    }

    /// The spec of one of our functions. It is `None` for a function of DataFusion's.
    pub fn of(function: &ScalarUDF) -> Option<&Arc<Self>> {
        Some(&function.inner().downcast_ref::<Function>()?.spec)
    }

    /// The types of the arguments and of the result.
    fn types(&self) -> (Vec<DataType>, DataType) {
        use DataType::{BinaryView, Boolean, Date32, Float64, Timestamp, UInt64, Utf8, Utf8View};
        match self {
            Self::PlanTool(_) | Self::Tier(_) | Self::DecidingAgent => {
                (vec![Utf8View; 2], Utf8View)
            }
            Self::Product(_) | Self::Audience(_) => (vec![Utf8View; 3], Utf8View),
            Self::Label(_) => (vec![Utf8View], Utf8View),
            Self::Among(_) => (vec![Utf8View], Boolean),
            Self::AmongHashes(_) => (vec![UInt64], Boolean),
            Self::IdHash(_) => (vec![Utf8View], UInt64),
            Self::IdSet => (vec![UInt64], BinaryView),
            Self::Histogram => (vec![Float64; 2], BinaryView),
            Self::RequestHash => (vec![UInt64, Date32, Utf8View, Utf8View, Utf8View], UInt64),
            Self::LocalDay(_) | Self::LocalWeek(_) => {
                (vec![Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))], Date32)
            }
            Self::LocalClock(..) => {
                (vec![Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))], Utf8View)
            }
            Self::ResourceMap => (vec![Utf8], Attributes::data_type()),
        }
    }

    fn run(&self, arrays: &[ArrayRef]) -> Result<ArrayRef> {
        match self {
            Self::PlanTool(tools) if tools.aliases().is_empty() => Ok(arrays[1].clone()),
            Self::PlanTool(tools) => {
                lookup(arrays, |[server, tool]| Some(tools.planned_name(server, tool?).into()))
            }
            Self::Tier(tools) => {
                lookup(arrays, |[server, tool]| Some(tools.tier(server, tool).into()))
            }
            Self::Product(clients) => lookup(arrays, |[name, agent, header]| {
                Some(clients.identify(name, agent, header)?.product)
            }),
            Self::Audience(clients) => lookup(arrays, |[name, agent, header]| {
                let client = clients.identify(name, agent, header);
                Some(client.map_or(Audience::Unknown, |client| client.audience).to_string())
            }),
            Self::Label(by_id) => lookup(arrays, |[id]| by_id.get(id?).cloned()),
            Self::Among(hashes) => Ok(among::test(&arrays[0], hashes)),
            Self::AmongHashes(hashes) => Ok(among::test_hashes(&arrays[0], hashes)),
            Self::DecidingAgent => agents::deciding(&arrays[0], &arrays[1]),
            Self::IdHash(key) => Ok(key.hash_each(&arrays[0])),
            Self::IdSet => Ok(ids::sets_of_one(&arrays[0])),
            Self::Histogram => percentiles::histograms_of_one(&arrays[0], &arrays[1]),
            Self::RequestHash => Ok(requests::hash_each(arrays)),
            Self::LocalDay(zone) => {
                Ok(days::of(&arrays[0], Calendar(*zone), std::convert::identity))
            }
            Self::LocalWeek(zone) => Ok(days::of(&arrays[0], Calendar(*zone), Calendar::monday_of)),
            Self::LocalClock(unit, zone) => {
                Ok(days::clock_keys(&arrays[0], *unit, Calendar(*zone)))
            }
            Self::ResourceMap => resource::as_map(&arrays[0]),
        }
    }
}

struct Function {
    name: String,
    signature: Signature,
    spec: Arc<UdfSpec>,
}

// A spec may be large, and planning prints, compares and hashes functions.
impl std::fmt::Debug for Function {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.name.fmt(formatter)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && Arc::ptr_eq(&self.spec, &other.spec)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state)
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.spec.types().1)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.spec.run(&ColumnarValue::values_to_arrays(&call.args)?).map(ColumnarValue::Array)
    }
}
