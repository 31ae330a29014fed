//! The rules that turn spans into calls, tested in memory. `cargo test --test rules` runs these
//! without building DataFusion.

mod causes;
mod counting;
mod dialects;
mod harness;
mod twins;
