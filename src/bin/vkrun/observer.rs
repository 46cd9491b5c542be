//! Connects jobs to the terminal, Ctrl-C, the validation messages and the recovery from crashes.

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use vkrun::{Context, Result};

use crate::{
    interrupt,
    job::{Activity, Observer},
    messages, recovery, setup,
};

pub struct Terminal {
    /// On standard error, and only if that is a terminal. It appears with the first progress.
    bar: ProgressBar,
}

impl Terminal {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {eta:>4} {wide_msg}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        Self { bar }
    }

    /// Makes room for the results.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Observer for Terminal {
    fn progress(&self, done: usize, total: usize, what: &str) {
        // Variants that are checked against each other are run in two passes.
        if (done as u64) < self.bar.position() {
            self.bar.reset();
        }
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(what.to_owned());
    }

    fn activity(&self, activity: Activity<'_>) -> Result<()> {
        match activity {
            Activity::Other(what) => recovery::doing(what.to_owned()),
            Activity::Running(context, kernel) => recovery::running(context, kernel)?,
            Activity::Timing(kernels) => recovery::timing(kernels),
            Activity::NextSample => recovery::sampled(),
        }
        Ok(())
    }

    fn new_context(&self, context: &Context) {
        setup::adopt(context);
    }

    fn is_cancelled(&self) -> bool {
        interrupt::is_requested()
    }

    fn error_count(&self) -> u64 {
        messages::error_count()
    }

    fn messages(&self) -> Vec<Value> {
        recovery::all_messages()
    }

    fn run_unit(&self, key: &str, work: &mut dyn FnMut()) -> Result<()> {
        recovery::attempt(key, work)
    }

    fn remember(&self, key: &str, result: Value) {
        recovery::remember(key, &result);
    }

    fn recall(&self, key: &str) -> Option<Value> {
        recovery::recall(key)
    }

    fn has_restarted(&self) -> bool {
        recovery::has_restarted()
    }
}
