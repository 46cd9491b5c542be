//! Measures, compares and tunes work on a device. It is the engine of `vkrun bench`.
//!
//! - A [`Workload`] says what to run, what to restore between runs and how to check the result.
//! - A [`Bench`] times one workload, or two in turns.
//! - A [`Tuner`] finds the fastest of several, and remembers it.
//! - The [`Case`]s of the built-in suite measure the device itself, and give its [`Ceilings`].
//!
//! `docs/benchmarking.md` explains the method.

mod ceilings;
mod measure;
mod record;
mod sampling;
mod stats;
mod suite;
mod timer;
mod tune;
mod warm_up;
mod workload;

pub use ceilings::{Ceiling, Ceilings};
pub use measure::{Bench, Comparison, Measurement};
pub use sampling::Warning;
pub use stats::{Estimate, Ratio, Verdict};
pub use suite::{Case, Figure};
#[doc(hidden)]
pub use tune::Fastest;
pub use tune::{Tuned, Tuner};
pub use workload::Workload;

/// The start of a key for what holds on one model of device under one driver.
fn device_key(kind: &'static str, device: &crate::PhysicalDevice) -> record::Key {
    let driver = format!("{} {}", device.driver_name(), device.driver_version());
    record::Key::new(kind).with("device", device.name()).with("driver", driver)
}

/// Whether the layer or the sanitizer slows the adapter's work down.
fn is_validated(adapter: &crate::Adapter) -> bool {
    !adapter.validation_modes().is_empty() || !adapter.sanitizer_modes().is_empty()
}
