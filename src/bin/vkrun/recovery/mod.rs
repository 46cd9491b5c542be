//! Carries on after a crash or a timeout.
//!
//! A software driver runs shaders on threads of this process, so a shader can crash the process or
//! keep it busy for ever. A command therefore works in units, such as the variants of a sweep, and
//! keeps each unit's result in a [`Journal`]. After a crash or a timeout the process executes its
//! own command line again. The finished units then give their results from the journal, and the one
//! that was stopped gives an error that says what it was doing.
//!
//! Running the work in a child process would have the same effect. But restarting costs nothing
//! until something fails, and debuggers, profilers and signals deal with a single process.

mod journal;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod system;

use std::{
    sync::{LazyLock, Once},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use vkrun::{Context, DeviceKind, Error, ErrorKind, Result};

use self::journal::{Entry, Journal, StoppedUnit};
use crate::{error::Status, interrupt, messages, output};

/// While samples are taken, one sample may hold several runs. It gets this many times the limit.
const SAMPLE_TIMEOUT_FACTOR: u32 = 10;

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static DEADLINE_SET: Condvar = Condvar::new();

#[derive(Default)]
struct State {
    journal: Journal,
    is_json: bool,
    /// What `--timeout` says.
    limit: Option<Duration>,
    deadline: Option<Instant>,
    /// The unit in hand.
    key: Option<String>,
    /// It completes "while …".
    activity: String,
    /// How many of this process's validation messages the journal has.
    journaled_messages: usize,
}

/// Takes over the journal, if the process has been restarted.
pub fn start(limit: Option<Duration>, is_json: bool) {
    let state = &mut *STATE.lock();
    (state.limit, state.is_json) = (limit, is_json);
    if let Some(file) = system::inherited_journal() {
        state.journal = Journal::resume(file);
    }
}

/// Whether an earlier unit crashed or ran out of time.
pub fn has_restarted() -> bool {
    STATE.lock().journal.has_stops()
}

/// Runs `work`, which has the device finish all that it submits.
///
/// # Errors
/// If work of this key has crashed or run out of time. It is then not run again.
pub fn attempt<T>(key: &str, work: impl FnOnce() -> T) -> Result<T> {
    let guard = {
        let state = &mut *STATE.lock();
        if let Some(stop) = state.journal.stop_of(key) {
            if stop.was_interrupted {
                interrupt::request();
            }
            return Err(describe(stop, state.limit));
        }
        state.key = Some(key.to_owned());
        let guard = state.journal.open().and_then(system::restart_on_crash);
        state.set_activity("loading".to_owned(), None);
        guard
    };
    let result = work();
    let state = &mut *STATE.lock();
    (state.key, state.deadline) = (None, None);
    drop(guard);
    Ok(result)
}

/// The result of a unit that finished before the restart.
pub fn recall<T: DeserializeOwned>(key: &str) -> Option<T> {
    T::deserialize(STATE.lock().journal.result_of(key)?).ok()
}

/// Keeps the result of a unit, in case of a restart.
pub fn remember(key: &str, result: &impl Serialize) {
    let mut messages = messages::all_as_json();
    let state = &mut *STATE.lock();
    let messages = messages.split_off(state.journaled_messages.min(messages.len()));
    state.journaled_messages += messages.len();
    if let Ok(result) = serde_json::to_value(result) {
        state.journal.append(&Entry::Finished { key: key.to_owned(), result, messages });
    }
}

/// The validation messages for `--json`, with those of the units before a restart.
pub fn all_messages() -> Vec<Value> {
    let earlier = STATE.lock().journal.messages().to_vec();
    [earlier, messages::all_as_json()].concat()
}

/// Lets crashes on the threads of this context's driver be caught.
pub fn cover(context: &Context) {
    if is_software(context) {
        system::prepare_threads();
    }
}

fn is_software(context: &Context) -> bool {
    context.physical_device().kind() == DeviceKind::Cpu
}

/// Says that the host is at work, with no time limit. `activity` completes "while …".
pub fn doing(activity: String) {
    STATE.lock().set_activity(activity, None);
}

/// Says that a kernel is about to be dispatched. The time limit runs from the first of a job.
///
/// Where the kernel may have to be named, this first waits for the one before it.
pub fn running(context: &Context, kernel: &str) -> Result<()> {
    let activity = format!("running {kernel}");
    let state = STATE.lock();
    if state.activity == activity {
        return Ok(());
    }
    let must_wait = state.limit.is_some() || is_software(context);
    drop(state);
    if must_wait {
        context.wait()?;
    }
    let state = &mut *STATE.lock();
    let deadline = state.deadline.or_else(|| state.deadline_after(1));
    state.set_activity(activity, deadline);
    Ok(())
}

/// Says that samples are about to be taken. Call [`sampled`] between them.
pub fn timing(kernels: &str) {
    let state = &mut *STATE.lock();
    let deadline = state.deadline_after(SAMPLE_TIMEOUT_FACTOR);
    state.set_activity(format!("timing {kernels}"), deadline);
}

pub fn sampled() {
    let state = &mut *STATE.lock();
    state.deadline = state.deadline.and_then(|_| state.deadline_after(SAMPLE_TIMEOUT_FACTOR));
}

impl State {
    fn deadline_after(&self, runs: u32) -> Option<Instant> {
        Instant::now().checked_add(self.limit?.checked_mul(runs)?)
    }

    fn set_activity(&mut self, activity: String, deadline: Option<Instant>) {
        let Some(key) = &self.key else { return };
        self.journal.note_activity(key, &activity);
        (self.activity, self.deadline) = (activity, deadline);
        if deadline.is_some() {
            static WATCHDOG: Once = Once::new();
            WATCHDOG.call_once(|| _ = thread::spawn(enforce_deadlines));
            DEADLINE_SET.notify_one();
        }
    }
}

/// From the deadline on, this holds the lock, so that the unit cannot finish meanwhile.
fn enforce_deadlines() {
    let mut state = STATE.lock();
    loop {
        match state.deadline {
            None => DEADLINE_SET.wait(&mut state),
            Some(deadline) if Instant::now() >= deadline => break,
            Some(deadline) => _ = DEADLINE_SET.wait_until(&mut state, deadline),
        }
    }
    let _no_more_files = vkrun::temp_file::remove_all();
    system::restart(journal::TIMEOUT);

    let activity = state.activity.clone();
    let stop = StoppedUnit { cause: journal::TIMEOUT, activity, was_interrupted: false };
    let error = describe(&stop, state.limit);
    output::note(format_args!("error: {error}"));
    if state.is_json {
        output::print_failure(&error.to_string(), Status::Unable);
    }
    interrupt::exit_at_once(Status::Unable);
}

fn describe(stop: &StoppedUnit, limit: Option<Duration>) -> Error {
    let StoppedUnit { cause, activity, .. } = stop;
    if *cause == journal::TIMEOUT {
        let limit = limit.unwrap_or_default();
        return Error::new(
            ErrorKind::Timeout,
            format!("timed out after {limit:?} while {activity}"),
        );
    }
    let advice = if activity.starts_with("running") || activity.starts_with("timing") {
        "; look for a bad address or index, or a huge local array, and try --sanitize or \
         --validate=gpu"
    } else {
        ""
    };
    let cause = system::cause_name(*cause);
    Error::new(ErrorKind::Driver, format!("crashed with {cause} while {activity}{advice}"))
}
