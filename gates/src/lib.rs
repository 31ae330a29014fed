//! Decides whether a server has earned its next rollout stage, and whether a [`Release`] is worse than
//! the one before it.
//!
//! A gate is the list of checks for one stage. Each check is a pure function from [`GateInputs`] and
//! the plan to a verdict, in a file of its own under `checks/`.
//!
//! - Nothing here reads storage or the clock. `uptake-analytics` gathers the inputs with SQL.
//! - A check that lacks evidence is inconclusive. It never passes.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! use uptake_gates::{Evaluation, GateInputs, GateRequest, Verdict};
//! use uptake_schemas::{Plan, ProjectId};
//!
//! let plan = Plan::parse("server = 'acme-mcp'\nstage = 1")?;
//! let request = GateRequest { as_of: "2026-03-30".parse()?, ..GateRequest::default() };
//! let project = ProjectId::default();
//! let gate = Evaluation::new(&plan, &project, &request, None)?.judge(&GateInputs::default());
//! assert_eq!(gate.verdict, Verdict::Inconclusive);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod check;
mod checks;
mod context;
mod evaluation;
mod freshness;
mod gate;
mod incidents;
mod inputs;
mod noise;
mod outcome;
mod release;
#[cfg(test)]
mod scenario;
mod sessions;
mod statistics;
mod window;

pub use check::{Basis, Check, Confidence, Example, Plot, Verdict};
pub use checks::evidence::claim_fault;
pub use checks::growth::GROWTH_WEEKS;
pub use evaluation::{Evaluation, InvalidGateRequest};
pub use gate::{Gate, GateRequest, Recommendation};
pub use inputs::{CallGroup, CallsByDay, DailyCounts, GateInputs, Listing, UnansweredRound};
pub use noise::Movement;
pub use release::{
    CallOutcome, Direction, Estimate, Release, ReleaseCall, ReleaseCheck, ReleaseCheckId,
    ReleaseJudgement, SideFigures, Stratum, ToolChoice, tool_choice,
};
pub use sessions::{SessionSizes, SessionsByDay};
pub use window::Window;
