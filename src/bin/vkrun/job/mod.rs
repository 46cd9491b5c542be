//! Jobs: dispatches over shared data. A job takes three forms in turn.
//!
//! 1. A [`JobSpec`] is text, from [flags](JobArgs) or a TOML file.
//! 2. A [`Job`] has its shaders compiled and its data loaded and checked. It needs no device.
//! 3. A [`Prepared`] job has its buffers and kernels on a context.

mod args;
mod key;
mod load;
mod members;
mod prepared;
mod read;
mod resource;
mod resources;
mod sampler;
mod slots;
mod spec;
mod step;
mod write;

pub use self::{
    args::{JobArgs, SourceArgs},
    load::Job,
    prepared::Prepared,
    resources::DataCache,
    spec::JobSpec,
    step::specialize,
};
