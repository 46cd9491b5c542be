//! The messages of the sanitizer and the validation layer in the whole process, printed as a
//! compiler prints its errors.
//!
//! Each is printed when it first arrives, so that it is not lost in a later crash or hang. Its
//! repeats are only counted.

use std::{collections::HashMap, sync::LazyLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use vkrun::{Message, Severity};

use crate::{
    job::findings::{identity, render, to_json},
    output,
};

/// The most distinct messages that are kept for the tally and for `--json`.
const MAX_KEPT: usize = 100_000;

/// It outlives the runtime, whose teardown can still bring messages.
static MESSAGE_LOG: LazyLock<Mutex<MessageLog>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct MessageLog {
    /// Each with how often it came.
    kept: Vec<(Message, u64)>,
    /// The place in `kept` of each [`identity`].
    places: HashMap<String, usize>,
    not_kept: u64,
    errors: u64,
}

pub fn add(message: &Message, verbose: bool) {
    let tally = &mut *MESSAGE_LOG.lock();
    tally.errors += u64::from(message.severity() == Severity::Error);
    let identity = identity(message);
    if let Some(&place) = identity.as_ref().and_then(|identity| tally.places.get(identity)) {
        tally.kept[place].1 += 1;
        return;
    }
    output::note(render(message, verbose));
    if tally.kept.len() == MAX_KEPT {
        tally.not_kept += 1;
        return;
    }
    tally.places.extend(identity.map(|identity| (identity, tally.kept.len())));
    tally.kept.push((message.clone(), 1));
}

/// How many errors have come, repeats included.
pub fn error_count() -> u64 {
    MESSAGE_LOG.lock().errors
}

/// Says how often each repeated message came.
pub fn print_repeats() {
    for (message, count) in MESSAGE_LOG.lock().kept.iter().filter(|kept| kept.1 > 1) {
        let place = message.location().map(|at| format!(" at {at}")).unwrap_or_default();
        let (severity, id) = (message.severity(), message.id());
        output::note(format_args!("note: {severity}[{id}]{place} came {count} times"));
    }
}

/// The messages so far, for `--json`.
pub fn all_as_json() -> Vec<Value> {
    let MessageLog { kept, not_kept, .. } = &*MESSAGE_LOG.lock();
    let rest = (*not_kept > 0).then(|| {
        let text = format!("{not_kept} more messages went to standard error only");
        json!({
            "severity": "warning", "kind": "overflow", "id": "vkrun-dropped",
            "summary": text, "text": text,
            "kernel": null, "source": null, "invocation": null, "other_source": null,
            "other_invocation": null, "binding": null, "count": 1,
        })
    });
    kept.iter().map(|(message, count)| to_json(message, *count)).chain(rest).collect()
}
