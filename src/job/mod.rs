//! Jobs: dispatches over shared data, with their files, sweeps, comparisons and reports.
//!
//! This is the engine of the `vkrun` command and of other front ends. It is no part of the stable
//! API. It parses no command line and prints nothing: a front end gives it an [`Observer`], through
//! which it reports progress, learns of validation errors and is cancelled.
//!
//! A job takes three forms in turn.
//!
//! 1. A [`JobSpec`] is text, from [`Flags`] or a TOML file.
//! 2. A [`Job`] has its shaders compiled and its data loaded and checked. It needs no device.
//! 3. A [`Prepared`] job has its buffers and kernels on a context.
//!
//! [`measure`] checks and times the variants of a job, [`compare`] compares two jobs or two sets of
//! results, and [`report`] formats what they find.
//!
//! The command compiles these files as a module of its own, so that the default features leave them
//! out of the library. A library that links `serde_json` shows that crate's comparisons to all its
//! users, and their `assert_eq!(values, [])` no longer compiles. For this reason the files name the
//! library as `vkrun`, and use only what it exports.

#![allow(missing_debug_implementations, reason = "it is not public API")]

mod arguments;
pub mod compare;
pub mod data;
mod data_cache;
mod dispatch;
pub mod error;
mod expression;
pub mod files;
mod fill;
pub mod findings;
mod flags;
#[cfg(test)]
#[path = "../../tests/support/fuzz.rs"]
pub mod fuzz;
pub mod info;
mod inputs;
mod insight;
pub mod json;
mod key;
mod load;
pub mod measure;
mod members;
mod memory;
mod names;
mod observer;
mod prepared;
mod read;
mod reference;
pub mod report;
mod resource;
mod resources;
pub mod sampler;
mod schedule;
mod slots;
mod spec;
mod spirv_val;
mod swaps;
mod template;
#[cfg(test)]
mod tests;
mod variables;
mod write;

pub use self::{
    dispatch::{Constants, specialize},
    flags::Flags,
    key::Key,
    load::{Job, JobLoader},
    observer::{Activity, Observer},
    prepared::Prepared,
    spec::JobSpec,
    spirv_val::Validator,
    variables::Variables,
};
