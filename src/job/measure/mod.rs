//! Checks and times the variants of a job, or runs the built-in suite.

mod devices;
pub(super) mod outputs;
mod plan;
mod search;
pub mod suite;
mod sweep;
#[cfg(test)]
mod tests;
pub mod usage;
pub(super) mod variant;

pub(super) use self::search::unchecked;
pub use self::{
    devices::Devices,
    plan::{Plan, PlanOptions},
    search::{Measured, Search},
    variant::VariantLoader,
};
