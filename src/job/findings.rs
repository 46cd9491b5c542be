//! A message of the sanitizer or the validation layer, as a compiler shows its errors and as JSON.

use std::{fmt::Write, path::Path};

use serde_json::{Value, json};
use vkrun::{Message, MessageKind};

use crate::job::files;

/// The largest source that a line is quoted from.
const MAX_SOURCE_MIB: u64 = 64;

/// What repeats of a message have in common. Printed output is never folded.
pub fn identity(message: &Message) -> Option<String> {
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

pub fn render(message: &Message, verbose: bool) -> String {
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

pub fn to_json(message: &Message, count: u64) -> Value {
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
