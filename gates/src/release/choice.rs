//! Whether agents choose a tool more or less often on the candidate's side.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Observation};
use super::{BEYOND_ONE_END, Estimate, ReleaseCall};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    More,
    Less,
    /// The difference may be chance.
    Unclear,
}

/// The share of each side's sessions that call one tool.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolChoice {
    pub baseline: Option<Estimate>,
    pub candidate: Option<Estimate>,
    /// How often the candidate's sessions call it, comparing the sessions of each client.
    pub direction: Direction,
}

/// The calls must be in order of side and session. `tool` is `None` if none of them is of the tool.
pub fn tool_choice(calls: &[ReleaseCall], tool: Option<u32>) -> ToolChoice {
    let observation = |session: &[ReleaseCall]| Observation {
        side: session[0].side,
        session: session[0].session,
        stratum: session[0].client,
        weight: 1.0,
        value: f64::from(session.iter().any(|call| Some(call.tool) == tool)),
    };
    let sessions = calls.chunk_by(|one, next| (one.side, one.session) == (next.side, next.session));
    let evidence = Evidence::of(&Vec::from_iter(sessions.map(observation)));
    let [baseline, candidate] = evidence.alike;
    let direction = if baseline.upper_difference(candidate, BEYOND_ONE_END) < 0.0 {
        Direction::More
    } else if candidate.upper_difference(baseline, BEYOND_ONE_END) < 0.0 {
        Direction::Less
    } else {
        Direction::Unclear
    };
    let [baseline, candidate] = evidence.plain.map(Estimate::of);
    ToolChoice { baseline, candidate, direction }
}
