//! Passes that change a shader's SPIR-V just before its pipeline is created. They call no Vulkan.

#[cfg(feature = "sanitize")]
pub(crate) mod counter;
mod editor;
mod entry_point;
mod guard;
mod headers;
mod lines;
mod quotes;
pub(crate) mod sanitizer;
#[cfg(feature = "sanitize")]
mod toolkit;

pub(crate) use editor::{Editor, Type};

pub(crate) use entry_point::isolate_entry_point;
pub(crate) use guard::{Guarded, guard_accesses};
pub(crate) use headers::empty_loop_headers;
pub(crate) use lines::repeat_lines;
pub(crate) use quotes::index_source_lines;
