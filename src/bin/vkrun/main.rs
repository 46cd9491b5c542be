//! The `vkrun` command.
//!
//! Each subcommand is a module with an `Args` type, whose `run` gives the exit [`Status`]. The
//! engine behind `run`, `bench` and `compare` is the [`job`] module.

mod amber;
mod bench;
mod compare;
mod debugging;
mod doctor;
mod env;
mod error;
mod global;
mod info;
mod insight;
mod inspect;
mod interrupt;
// The library has this module only with its `job` feature. See there for the reason.
#[path = "../../job/mod.rs"]
mod job;
mod job_args;
mod measure_args;
mod messages;
mod observer;
mod output;
mod recovery;
mod report_args;
mod run;
mod sampling;
mod setup;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use vkrun::Result;

use crate::{
    error::Status,
    global::Global,
    job::{data, files},
};

const AFTER_HELP: &str = "\
Examples:
  vkrun info
  vkrun inspect scale.comp
  vkrun run scale.comp --bind x=iota:f32:8 --push factor=2 --threads 8 --print x
  vkrun run job.toml --sanitize

Exit status:
  0  success
  1  a check failed: wrong values, an error from the sanitizer or the layer, or a regression
  2  bad usage or input
  3  the device, driver, layer or compiler cannot do it, or a kernel crashed or timed out";

/// Run, benchmark and debug Vulkan compute shaders
#[derive(Debug, Parser)]
#[command(name = "vkrun", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the devices with their memory and features, and say which one is chosen
    Info(info::Args),
    /// Find out why Vulkan, a GPU, the layer or the compiler is missing, and the cure
    #[command(after_help = "Example:\n  vkrun doctor --device gpu")]
    Doctor(doctor::Args),
    /// Show a shader's interface, or write a job file for it; needs no device
    Inspect(inspect::Args),
    /// Run a shader or a job file once
    Run(Box<run::Args>),
    /// Run AmberScript compute tests
    Test(amber::Args),
    /// Check and measure a shader or a job; with no argument, run the built-in suite
    #[command(after_help = bench::EXAMPLES)]
    Bench(Box<bench::Args>),
    /// Compare two result files, or time two jobs in turns
    #[command(after_help = compare::EXAMPLES)]
    Compare(Box<compare::Args>),
    /// Print a script that completes vkrun's arguments in a shell
    #[command(after_help = "Example:\n  source <(vkrun completions bash)")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self, global: &Global) -> Result<Status> {
        match self {
            Self::Info(args) => args.run(global),
            Self::Doctor(args) => args.run(global),
            Self::Inspect(args) => args.run(global),
            Self::Run(args) => args.run(global),
            Self::Test(args) => args.run(global),
            Self::Bench(args) => args.run(global),
            Self::Compare(args) => args.run(global),
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "vkrun", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(Status::Success)
}

/// Ends as clap does, after the object that `--json` promises.
fn refuse(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|word| word == "--json") {
        let text = error.to_string();
        let summary = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        output::print_failure(summary, Status::BadInput);
    }
    error.exit()
}

fn main() -> ExitCode {
    let Cli { command, global } = Cli::try_parse().unwrap_or_else(|error| refuse(&error));
    output::start_log(global.verbose);
    interrupt::install();
    recovery::start(global.timeout, global.json);
    let status = command.run(&global).unwrap_or_else(|error| {
        output::note(format_args!("error: {error}"));
        if global.json {
            output::print_failure(&error.to_string(), Status::of(&error));
        }
        Status::of(&error)
    });
    messages::print_repeats();
    ExitCode::from(status.max(Status::of_check(messages::error_count() == 0)) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_do_not_conflict() {
        Cli::command().debug_assert();
    }
}
