//! The runtime's decisions, as pure code over plain data: no Vulkan calls and no `unsafe`.

#![forbid(unsafe_code)]

pub(crate) mod block;
pub(crate) mod cache;
pub(crate) mod chunks;
pub(crate) mod fill;
pub(crate) mod grid;
pub(crate) mod hazards;
pub(crate) mod kernel_names;
pub(crate) mod memory;
pub(crate) mod pacer;
pub(crate) mod placement;
mod ranges;
pub(crate) mod ring;
pub(crate) mod schedule;
pub(crate) mod shadow;
pub(crate) mod signature;
pub(crate) mod subgroups;
pub(crate) mod ticks;
pub(crate) mod written;
