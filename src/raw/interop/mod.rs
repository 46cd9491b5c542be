//! Objects that are shared with another API or program.

mod borrowed;
#[cfg(unix)]
mod fd;
mod resources;

pub use borrowed::QueueLock;
pub(crate) use borrowed::{Owner, with_device_create_info};
#[cfg(unix)]
pub use fd::ExternalMemory;
#[cfg(unix)]
pub(crate) use fd::HandOver;

/// How a buffer, an image or a timeline differs from those that only vkrun knows.
pub(super) enum Foreign {
    /// The application made it, and destroys it.
    Borrowed { _owner: Owner },
    /// It is ours, on memory that is exported or imported.
    #[cfg(unix)]
    Shared(fd::SharedMemory),
}

pub(super) fn is_borrowed(foreign: &Option<Foreign>) -> bool {
    matches!(foreign, Some(Foreign::Borrowed { .. }))
}
