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

use serde::Serialize;
use serde_json::json;
use vkrun::{Error, ErrorKind, Result, Runtime};

use self::script::Script;
use crate::{
    error::{At, Status, wrong},
    files,
    global::Global,
    messages, output, setup,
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
        let mut runtime = None;
        let (mut cases, mut status) = (Vec::new(), Status::Success);
        for path in &self.files {
            let error = match read(path) {
                Ok(script) => run_script(&script, started(&mut runtime, global)?).err(),
                Err(error) => Some(error),
            };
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
                "messages": messages::all_as_json(),
            }))?;
        } else {
            output::print(format_args!("{passed} passed, {failed} failed, {skipped} skipped"))?;
        }
        Ok(status)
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
    if messages::error_count() > before && outcome.as_ref().err().is_none_or(is_lack) {
        return Err(wrong("the validation layer reported an error")).at(script.path.display());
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
