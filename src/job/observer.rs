//! What a front end learns from a job, and tells it.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use vkrun::{Context, Error, ErrorKind, Result};

/// What a job is about to do.
#[derive(Clone, Copy, Debug)]
pub enum Activity<'a> {
    /// Work that has no time limit. The text completes "while …".
    Other(&'a str),
    /// Dispatching the kernel that the text names.
    Running(&'a Context, &'a str),
    /// Taking samples of the kernels that the text names.
    Timing(&'a str),
    /// Taking the next sample.
    NextSample,
}

/// The front end of a job. Every method has a default that does nothing.
pub trait Observer: Send + Sync {
    /// `done` of the `total` variants are finished, and `what` is in progress.
    fn progress(&self, _done: usize, _total: usize, _what: &str) {}

    /// An error ends the job.
    fn activity(&self, _activity: Activity<'_>) -> Result<()> {
        Ok(())
    }

    /// A context has been made for the job.
    fn new_context(&self, _context: &Context) {}

    /// Once this is true, a sweep ends the current variant and returns the results so far.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// How many errors validation has found so far. A variant that adds to them is wrong.
    fn error_count(&self) -> u64 {
        0
    }

    /// The validation messages so far, as a result file has them.
    fn messages(&self) -> Vec<Value> {
        Vec::new()
    }

    /// Runs one unit of work, such as a variant.
    ///
    /// A front end may survive a crash or a timeout by starting the command again. It then gives an
    /// error for the key of the unit that was stopped, and [recalls](Self::recall) those that
    /// finished.
    fn run_unit(&self, _key: &str, work: &mut dyn FnMut()) -> Result<()> {
        work();
        Ok(())
    }

    /// Keeps a unit's result, in case the command starts again.
    fn remember(&self, _key: &str, _result: Value) {}

    /// What was remembered before the command started again.
    fn recall(&self, _key: &str) -> Option<Value> {
        None
    }

    /// Whether a unit has crashed or timed out.
    fn has_restarted(&self) -> bool {
        false
    }
}

/// The same calls, with types.
impl dyn Observer + '_ {
    /// As [`run_unit`](Observer::run_unit), with the work's result.
    pub fn attempt<T>(&self, key: &str, work: impl FnOnce() -> T) -> Result<T> {
        let (mut work, mut result) = (Some(work), None);
        self.run_unit(key, &mut || result = work.take().map(|work| work()))?;
        result
            .ok_or_else(|| Error::new(ErrorKind::Other, format!("the front end did not run {key}")))
    }

    pub fn recalled<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_value(self.recall(key)?).ok()
    }

    /// The remembered result, or else that of `work`, which is remembered if there is one.
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        self.recalled(key).or_else(|| work().inspect(|result| self.keep(key, result)))
    }

    pub fn keep(&self, key: &str, result: &impl Serialize) {
        if let Ok(result) = serde_json::to_value(result) {
            self.remember(key, result);
        }
    }

    /// Whether the error may be a mere effect of cancelling: a terminal sends Ctrl-C to the
    /// compiler too.
    pub(super) fn may_have_caused(&self, error: &Error) -> bool {
        self.is_cancelled()
            && !matches!(error.kind(), ErrorKind::Validation | ErrorKind::DeviceLost)
    }
}
