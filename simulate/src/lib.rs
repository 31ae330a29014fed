//! Seeded OTLP traffic that knows its own true counts.
//!
//! The generator decides each call first and only then writes the spans that an emitter would, so
//! its [`Truth`] is independent of the code that counts spans. The demo, the tests and the
//! benchmark all use it. This crate is internal: its API may change in any release.
//!
//! ```
//! use uptake_simulate::{Emitter, Simulator, Visit};
//!
//! let mut simulator = Simulator::new(7);
//! let spans = simulator.visit(&Visit { emitter: Emitter::Gateway, ..Visit::new(1 << 60, 0, 3) });
//! assert_eq!(simulator.truth.total().calls, 3);
//! assert!(spans.len() > 9);
//! ```

pub mod by_hand;
mod emitter;
mod long_tails;
mod otlp;
mod rollout;
mod simulator;
mod truth;
mod world;

pub use emitter::Emitter;
pub use long_tails::LongTails;
pub use otlp::{Emitted, request};
pub use rollout::Rollout;
pub use simulator::{Simulator, Trouble, Visit};
pub use truth::{Counts, Truth};
pub use world::SERVER;
