//! The terminal: results on standard output, messages on standard error.
//!
//! Nothing in the tool uses `println!`, which panics when its stream is closed or full.

use std::{
    collections::BTreeSet,
    fmt::Display,
    io::{self, BufWriter, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub use crate::job::json::{json_scalar, shortest};
use comfy_table::{Table, presets};
use log::{Level, LevelFilter};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use vkrun::{Error, ErrorKind, Result};

use crate::error::Status;

static HAS_PRINTED_JSON: AtomicBool = AtomicBool::new(false);

/// Prints a result and a line break.
pub fn print(text: impl Display) -> Result<()> {
    write_stdout(|out| writeln!(out, "{text}"))
}

/// Prints the one object that `--json` asks for.
pub fn print_json(object: &impl Serialize) -> Result<()> {
    HAS_PRINTED_JSON.store(true, Relaxed);
    write_stdout(|out| {
        serde_json::to_writer(&mut *out, object)?;
        writeln!(out)
    })
}

/// A reader that has left, as `head` does, is no error: the command goes on to save its files,
/// and its exit status still tells whether the checks passed.
fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Prints a message and a line break on standard error.
pub fn note(text: impl Display) {
    // There is nowhere left to report this failure.
    let _ = writeln!(io::stderr().lock(), "{text}");
}

/// Prints the object for `--json` of a command that failed, unless it has printed its result.
pub fn print_failure(error: &str, status: Status) {
    if !HAS_PRINTED_JSON.load(Relaxed) {
        // Standard output may be the very thing that failed.
        let _ = print_json(&json!({ "error": error, "status": status as u8 }));
    }
}

/// Aligned columns under a header, with no borders.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((2, 0)));
    table.trim_fmt()
}

/// Sends the `log` records of the tool and the library to standard error. A warning is printed
/// once, though each variant of a sweep may bring it.
pub fn start_log(verbosity: u8) {
    static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    struct Stderr;

    impl log::Log for Stderr {
        fn enabled(&self, record: &log::Metadata<'_>) -> bool {
            record.target().starts_with("vkrun")
        }

        fn log(&self, record: &log::Record<'_>) {
            if !self.enabled(record.metadata()) {
                return;
            }
            let text = record.args().to_string();
            let prefix = match record.level() {
                Level::Error => "error: ",
                Level::Warn if !WARNED.lock().insert(text.clone()) => return,
                // slangc begins with the word itself.
                Level::Warn if !text.starts_with("warning") => "warning: ",
                _ => "",
            };
            note(format_args!("{prefix}{text}"));
        }

        fn flush(&self) {}
    }

    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(match verbosity {
            0 => LevelFilter::Warn,
            1 => LevelFilter::Info,
            2 => LevelFilter::Debug,
            _ => LevelFilter::Trace,
        });
    }
}
