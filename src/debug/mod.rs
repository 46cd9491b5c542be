//! Sets up the validation layer, and takes its reports and the sanitizer's to the user as messages.

mod bounded_list;
mod findings;
mod journal;
mod layer;
mod live_buffers;
mod message_queue;
mod modes;
mod parse;
mod printf;
mod profile;
mod races;
mod sink;

pub(crate) use findings::{Findings, OperandName, finding, not_checked};
pub(crate) use journal::{CallSite, DispatchJournal, JournalGuard};
pub(crate) use layer::{LAYER_NAME, LayerPlan};
pub(crate) use live_buffers::{LiveBufferEntry, LiveBuffers};
pub(crate) use message_queue::MessageQueue;
pub use modes::{Validation, ValidationMode, ValidationModes};
pub use profile::{KernelTime, Profile, Span, SpanKind};
pub use sink::Collector;
pub(crate) use sink::Sinks;
