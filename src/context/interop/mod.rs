//! Resources and semaphores that a context shares with other Vulkan code and other APIs.

mod commands;
#[cfg(unix)]
mod fd;
mod semaphore;
mod wrap;

pub use commands::RawCommands;
pub use semaphore::Semaphore;
