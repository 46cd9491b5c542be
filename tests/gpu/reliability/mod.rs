//! The promises of `docs/reliability.md`: odd machines, edge cases, and faults.

mod caches;
mod callbacks;
mod clocks;
mod controls;
mod devices;
mod exit;
mod failures;
mod hazards;
pub mod jobs;
mod limits;
mod load;
mod memory;
mod model;
mod radv;
mod safety;
mod start_up;
mod sweep;
