//! Objects that are shared with another API or program.

mod borrowed;

pub use borrowed::QueueLock;
pub(crate) use borrowed::{Owner, with_device_create_info};
