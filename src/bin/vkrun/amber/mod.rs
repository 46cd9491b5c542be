//! `vkrun test`: AmberScript, the test format of google/amber, for compute pipelines.
//!
//! [`parse`] turns the text into a [`Script`], with no device and no other file, and
//! [`execute`] runs it. At either stage, an error's kind decides between failing and skipping.

mod contents;
mod execute;
mod expect;
#[cfg(test)]
mod fuzz;
mod lexer;
mod needs;
mod parse;
mod pipeline;
mod script;
mod shaders;
mod types;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use vkrun::{Error, ErrorKind, Result, Runtime};

use self::script::Script;
use crate::{
    error::{At, Status, reported_error},
    files,
    global::Global,
    messages, output, recovery, setup,
};

/// The largest script, and the largest text file that one names.
const MAX_TEXT_MIB: u64 = 16;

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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Deserialize, Serialize)]
struct Case {
    file: String,
    status: Verdict,
    reason: Option<String>,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        let mut runtime = None;
        let (mut cases, mut status) = (Vec::new(), Status::Success);
        for (index, path) in self.files.iter().enumerate() {
            let key = format!("script {index}");
            let (case, own_status) = match recovery::recall(&key) {
                Some(earlier) => earlier,
                None => {
                    let outcome = match read(path) {
                        Ok(script) => {
                            let runtime = started(&mut runtime, global)?;
                            recovery::attempt(&key, || run_script(&script, runtime))
                                .at(path.display())
                                .flatten()
                        }
                        Err(error) => Err(error),
                    };
                    let judged = Case::judge(path, outcome);
                    if !global.json {
                        judged.0.print()?;
                    }
                    recovery::remember(&key, &judged);
                    judged
                }
            };
            status = status.max(own_status);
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
                "messages": recovery::all_messages(),
            }))?;
        } else {
            output::print(format_args!("{passed} passed, {failed} failed, {skipped} skipped"))?;
        }
        Ok(status)
    }
}

impl Case {
    fn judge(path: &Path, outcome: Result<()>) -> (Self, Status) {
        let (verdict, status) = match &outcome {
            Ok(()) => (Verdict::Passed, Status::Success),
            Err(error) if is_skip(error) => (Verdict::Skipped, Status::Success),
            Err(error) => (Verdict::Failed, Status::of(error)),
        };
        let reason = outcome.err().map(|error| error.to_string());
        (Self { file: path.display().to_string(), status: verdict, reason }, status)
    }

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

fn read(path: &Path) -> Result<Script> {
    parse::parse(&files::read_text(path, MAX_TEXT_MIB)?, path)
}

/// The runtime starts with the first script that needs it. Its failure ends the command.
fn started<'a>(runtime: &'a mut Option<Runtime>, global: &Global) -> Result<&'a Runtime> {
    let runtime = match runtime {
        Some(runtime) => runtime,
        None => runtime.insert(setup::runtime(global)?),
    };
    runtime.default_device()?;
    Ok(runtime)
}

fn run_script(script: &Script, runtime: &Runtime) -> Result<()> {
    let before = messages::error_count();
    let outcome = execute::run(script, runtime);
    runtime.deliver_messages()?;
    if messages::error_count() > before && outcome.as_ref().err().is_none_or(is_skip) {
        return Err(reported_error(runtime.validation_modes(), runtime.sanitizer_modes()))
            .at(script.path.display());
    }
    outcome
}

/// Whether the error means that the script cannot be run here, though it may well be correct.
fn is_skip(error: &Error) -> bool {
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
