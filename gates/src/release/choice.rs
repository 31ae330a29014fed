//! Whether agents choose a tool more or less often on the candidate's side.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Observation, Sizes};
use super::{BEYOND_ONE_END, Estimate, Release};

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

/// `tool` is the tool's place among the names, or `None` if no call is of it.
pub fn tool_choice(release: &Release, tool: Option<u32>) -> ToolChoice {
    let clients = release.strata.iter().map(|it| it.client as usize + 1).max().unwrap_or(0);
    let sizes = Sizes { strata: clients, ..release.sizes() };
    let sessions = [0, 1].map(|side| {
        let mut sessions = vec![None; sizes.sessions[side]];
        for call in release.sides[side] {
            let stratum = release.strata[call.stratum as usize];
            let without_the_tool = Observation {
                session: call.session,
                stratum: stratum.client,
                weight: 1.0,
                value: 0.0,
            };
            let session = sessions[call.session as usize].get_or_insert(without_the_tool);
            if Some(stratum.tool) == tool {
                session.value = 1.0;
            }
        }
        sessions.into_iter().flatten()
    });
    let evidence = Evidence::of(sessions, sizes);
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
