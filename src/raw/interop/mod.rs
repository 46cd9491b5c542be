//! Objects that are shared with another API or program.

mod borrowed;
#[cfg(unix)]
mod memory_fd;
mod resources;
#[cfg(unix)]
mod semaphore_fd;

pub use borrowed::QueueLock;
pub(crate) use borrowed::{KeepAlive, with_device_create_info};
#[cfg(unix)]
pub use memory_fd::ExternalMemory;
#[cfg(unix)]
pub(crate) use memory_fd::OwnershipTransfer;

/// How a buffer, an image or a timeline differs from those that only vkrun knows.
pub(super) enum Foreign {
    /// The application made it, and destroys it.
    Borrowed { _owner: KeepAlive },
    /// It is ours, on memory that is exported or imported.
    #[cfg(unix)]
    Shared(memory_fd::SharedMemory),
}

pub(super) fn is_borrowed(foreign: &Option<Foreign>) -> bool {
    matches!(foreign, Some(Foreign::Borrowed { .. }))
}
