//! Brings messages and the compilers' warnings to Python, at the end of the call that they came in.

use std::{cell::RefCell, collections::HashMap};

use pyo3::prelude::*;
use serde_json::{Value, json};
use vkrun::{Message, job::findings};

#[derive(Default)]
struct Found {
    /// Each with how often it came.
    messages: Vec<(Message, u64)>,
    places: HashMap<String, usize>,
    warnings: Vec<String>,
}

thread_local! {
    static FOUND: RefCell<Option<Box<Found>>> = const { RefCell::new(None) };
}

fn add(change: impl FnOnce(&mut Found)) {
    // A thread that is ending has nobody left to tell.
    _ = FOUND.try_with(|found| change(found.borrow_mut().get_or_insert_default()));
}

pub fn keep(message: &Message) {
    add(|Found { messages, places, .. }| {
        let next = messages.len();
        let place =
            findings::identity(message).map_or(next, |it| *places.entry(it).or_insert(next));
        match messages.get_mut(place) {
            Some((_, count)) => *count += 1,
            None => messages.push((message.clone(), 1)),
        }
    });
}

/// The library logs while it holds locks, so its warnings cannot go to Python at once.
pub struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() <= log::Level::Warn && metadata.target().starts_with("vkrun")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            add(|found| found.warnings.push(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

#[inline]
pub fn report(py: Python<'_>) -> PyResult<()> {
    FOUND.take().map_or(Ok(()), |found| hand_over(py, &found))
}

#[cold]
fn hand_over(py: Python<'_>, found: &Found) -> PyResult<()> {
    let describe = |(message, count): &(Message, u64)| {
        let mut fields = findings::to_json(message, *count);
        fields["shown"] = findings::render(message, false).into();
        fields["caller"] = json!(message.regions().last());
        fields
    };
    let messages = Value::from_iter(found.messages.iter().map(describe)).to_string();
    py.import("vkrun._findings")?.call_method1("report", (messages, &found.warnings)).map(drop)
}

/// The line of the user's Python that is running, as `file:line`.
pub fn caller(py: Python<'_>) -> PyResult<String> {
    py.import("vkrun._findings")?.call_method0("caller")?.extract()
}
