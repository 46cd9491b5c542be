//! Sets up the validation layer, and takes its reports to the user as messages.

mod backlog;
mod census;
mod inbox;
mod journal;
mod layer;
mod modes;
mod parse;
mod profile;
mod sink;

pub(crate) use census::{Census, Resident};
pub(crate) use inbox::Inbox;
pub(crate) use journal::{Journal, Page, Site};
pub(crate) use layer::{LAYER_NAME, LayerPlan};
pub use modes::{Validation, ValidationMode, ValidationModes};
pub use profile::{KernelTime, Profile, Span, SpanKind};
pub use sink::Collector;
pub(crate) use sink::Sinks;
