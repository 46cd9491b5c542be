//! The promises of `docs/reliability.md`: odd machines, edge cases, and faults.

mod callbacks;
mod devices;
mod start_up;
