//! `vkrun test`: AmberScript, the test format of google/amber, for compute pipelines.
//!
//! [`parse`] turns the text into a [`script::Script`], with no device and no other file, and
//! [`execute`] runs it. At either stage, an error's kind decides between failing and skipping.

mod contents;
mod execute;
mod expect;
mod lexer;
mod needs;
mod parse;
mod pipeline;
mod script;
mod shaders;
mod types;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;
use vkrun::{Error, ErrorKind, Result};

use crate::{error::Status, files, global::Global, output, session::Session};

const AFTER_HELP: &str = "\
A script that needs graphics, or something that the device lacks, is skipped.

Examples:
  vkrun test examples/double.amber
  vkrun test tests/*.amber --validate --json";

#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The scripts to run
    #[arg(required = true, value_name = "FILE.amber")]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
struct Case {
    file: String,
    status: Verdict,
    reason: Option<String>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        let session = Session::start(global)?;
        session.runtime().default_device()?;
        let (mut cases, mut status) = (Vec::new(), Status::Success);
        for path in &self.files {
            let error = run_file(path, &session).err();
            let verdict = match &error {
                None => Verdict::Passed,
                Some(error) if is_lack(error) => Verdict::Skipped,
                Some(error) => {
                    status = status.max(Status::of(error));
                    Verdict::Failed
                }
            };
            let reason = error.map(|error| error.to_string());
            let case = Case { file: path.display().to_string(), status: verdict, reason };
            if !global.json {
                case.print()?;
            }
            cases.push(case);
        }
        let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped]
            .map(|verdict| cases.iter().filter(|case| case.status == verdict).count());
        if global.json {
            output::print_json(&json!({
                "passed": passed,
                "failed": failed,
                "skipped": skipped,
                "cases": cases,
                "messages": session.messages(),
            }))?;
        } else {
            output::print(format_args!("{passed} passed, {failed} failed, {skipped} skipped"))?;
        }
        Ok(status.max(session.status()))
    }
}

impl Case {
    fn print(&self) -> Result<()> {
        let word = match self.status {
            Verdict::Passed => "pass",
            Verdict::Failed => "FAIL",
            Verdict::Skipped => "skip",
        };
        // A reason begins with its file.
        output::print(format_args!("{word}  {}", self.reason.as_ref().unwrap_or(&self.file)))
    }
}

fn run_file(path: &Path, session: &Session) -> Result<()> {
    let script = parse::parse(&files::read_text(path)?, path)?;
    let errors = || session.messages().iter().filter(|m| m["severity"] == "error").count();
    let before = errors();
    let outcome = execute::run(&script, session);
    session.runtime().deliver_messages()?;
    if errors() > before && outcome.as_ref().err().is_none_or(is_lack) {
        return Err(wrong(format!("{}: the validation layer reported an error", path.display())));
    }
    outcome
}

/// Whether the script is sound, for all we know, and cannot be run here.
fn is_lack(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::LimitExceeded)
}

/// The error that skips a script. `what` completes "it needs …".
fn needs(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("it needs {what}"))
}

/// As [`needs`], for a part of AmberScript that no device would help with.
fn unsupported(what: impl std::fmt::Display) -> Error {
    needs(format_args!("{what}, which vkrun does not support"))
}

/// The error of a check that failed.
fn wrong(text: String) -> Error {
    Error::new(ErrorKind::Validation, text)
}

/// Does all that needs no device with a script, for the fuzz test, and says whether it parses.
#[cfg(test)]
pub fn rehearse(text: &str) -> bool {
    let Ok(script) = parse::parse(text, Path::new("tests/cli/scripts/fuzz.amber")) else {
        return false;
    };
    let load = |buffer: &script::Buffer| {
        let loaded = contents::load(buffer, script.folder(), &mut contents::Allowance(1 << 12));
        loaded.unwrap_or_default()
    };
    let loaded: Vec<_> = script.buffers.iter().map(load).collect();
    let view = |index: usize| {
        let (script::Buffer { name, ty, .. }, (bytes, extent)) =
            (&script.buffers[index], &loaded[index]);
        expect::View { name, ty, bytes, extent: *extent }
    };
    for (_, command) in script.steps.iter().flat_map(|step| &step.commands) {
        if let script::Command::Expect { buffer, check } = command {
            let _ = expect::check(check, *buffer, view);
        }
    }
    true
}
