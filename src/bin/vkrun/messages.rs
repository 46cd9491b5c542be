//! The messages of the sanitizer and the validation layer in the whole process, printed as a compiler
//! prints its errors.
//!
//! Each is printed when it first arrives, so that it is not lost in a later crash or hang. Its
//! repeats are only counted.

use std::{collections::HashMap, fmt::Write, path::Path, sync::LazyLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use vkrun::{Message, MessageKind, Severity};

use crate::{files, output};

/// The most distinct messages that are kept for the tally and for `--json`.
const MAX_KEPT: usize = 100_000;

/// The largest source that a line is quoted from.
const MAX_SOURCE_MIB: u64 = 64;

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

/// What repeats of a message have in common. Printed output is never folded.
fn identity(message: &Message) -> Option<String> {
    let wording = match message.kind() {
        MessageKind::Printf => return None,
        // Each invocation has its own index or address. Only the sanitizer's findings have notes,
        // and one line can have several of those.
        _ if message.note().is_some() => without_numbers(message.summary()),
        MessageKind::Shader => String::new(),
        _ => message.summary().to_owned(),
    };
    let binding = message.binding().map(|binding| (binding.set, binding.binding));
    let places = [Some(message), message.other_access()].map(|it| it.and_then(Message::location));
    Some(format!("{:?}", (message.id(), wording, message.kernel(), places, binding)))
}

/// Names such as `%12` and `tile2` keep their digits.
fn without_numbers(text: &str) -> String {
    let is_number =
        |word: &&str| word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
    text.split([' ', '[', '(']).filter(|word| !is_number(word)).collect()
}

fn render(message: &Message, verbose: bool) -> String {
    let summary = message.summary();
    let mut out = match (message.kind(), message.kernel()) {
        (MessageKind::Printf, Some(kernel)) => return format!("[{kernel}] {summary}"),
        (MessageKind::Printf, None) => return summary.to_owned(),
        (MessageKind::Setup, None) => return format!("{}: {summary}", message.severity()),
        _ => format!("{}[{}]: {summary}", message.severity(), message.id()),
    };
    let accesses = || [Some(message), message.other_access()].into_iter().flatten();
    let lines = accesses().filter_map(|it| Some(it.location()?.line().to_string().len()));
    let width = lines.max().unwrap_or(0);
    let margin = " ".repeat(width);
    // Writing to a string cannot fail.
    for access in accesses() {
        if let Some(source) = access.location() {
            let _ = write!(out, "\n{margin}--> {source}");
            if let Some(text) = source_text(access) {
                let _ = write!(
                    out,
                    "\n{margin} |\n{:width$} | {}\n{margin} |",
                    source.line(),
                    text.trim_end()
                );
            }
        } else if !std::ptr::eq(access, message) {
            let _ = write!(out, "\n{margin} = {}", access.summary());
        }
        if let Some(note) = access.note() {
            let _ = write!(out, "\n{margin} = {note}");
        }
    }
    for note in notes(message, verbose) {
        let _ = write!(out, "\n{margin} = {}", note.replace('\n', &format!("\n{margin}   ")));
    }
    out
}

/// The message has no quote if the shader has line numbers but not its source.
fn source_text(message: &Message) -> Option<String> {
    message.source_text().map(str::to_owned).or_else(|| {
        let source = message.location()?;
        let path = Some(Path::new(source.file())).filter(|path| path.is_file())?;
        let index = source.line().checked_sub(1)? as usize;
        let text = files::read_text(path, MAX_SOURCE_MIB).ok()?;
        // After a `#line`, the number no longer counts from the top of the file.
        text.lines().nth(index).filter(|_| !text.contains("#line")).map(str::to_owned)
    })
}

fn notes(message: &Message, verbose: bool) -> Vec<String> {
    let kernel = message.kernel().map(|kernel| {
        match message.invocation().filter(|_| message.note().is_none()) {
            Some([x, y, z]) => format!("kernel `{kernel}`, invocation ({x}, {y}, {z})"),
            None => format!("kernel `{kernel}`"),
        }
    });
    let resources = match (message.binding(), message.buffers()) {
        (Some(binding), _) => Some(format!("binding {binding}")),
        (None, []) => None,
        (None, buffers) => Some(format!("buffer `{}`", buffers.join("`, `"))),
    };
    let whole = (verbose && message.text() != message.summary())
        .then(|| format!("the layer says: {}", message.text().trim_end()));
    [kernel, resources, whole].into_iter().flatten().collect()
}

fn to_json(message: &Message, count: u64) -> Value {
    let is_printed = message.kind() == MessageKind::Printf;
    let binding = message.binding().map(|it| {
        json!({ "name": it.name, "set": it.set, "binding": it.binding, "bytes": it.size_bytes })
    });
    json!({
        "severity": message.severity().to_string(),
        "kind": message.kind().to_string(),
        "id": message.id(),
        "summary": message.summary(),
        "text": if is_printed { message.summary() } else { message.text() },
        "kernel": message.kernel(),
        "source": message.location().map(ToString::to_string),
        "invocation": message.invocation(),
        "other_source": message.other_access().and_then(Message::location).map(ToString::to_string),
        "other_invocation": message.other_access().and_then(Message::invocation),
        "binding": binding,
        "count": count,
    })
}
