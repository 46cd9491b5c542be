//! The way from Python into the library: without the GIL, open to Ctrl-C, and closed at exit.

use std::{
    cell::{Cell, RefCell},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use pyo3::{exceptions::PySystemExit, prelude::*};

use crate::{error::exception, findings};

/// A thread that is stuck in the driver must not keep the interpreter from ending.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// How many calls are in the library.
static ACTIVE: AtomicUsize = AtomicUsize::new(0);
/// The thread that is ending the interpreter, once one is.
static EXITING: OnceLock<ThreadId> = OnceLock::new();

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// What a signal's handler has raised during this thread's call.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Counts a call while it lives.
struct Active;

impl Active {
    fn new() -> Self {
        ACTIVE.fetch_add(1, SeqCst);
        DEPTH.set(DEPTH.get() + 1);
        Self
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        ACTIVE.fetch_sub(1, SeqCst);
    }
}

/// Runs `work` without the GIL, and then raises or shows what the checks have found meanwhile.
#[inline]
pub fn call<R: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> vkrun::Result<R> + Send,
) -> PyResult<R> {
    // It is counted while the GIL is held, so `prepare_exit` either sees it or has shut it out.
    let active = Active::new();
    if is_shut_out() {
        return Err(PySystemExit::new_err(()));
    }
    let outcome = py.detach(|| {
        let _active = active;
        work()
    });
    if let Some(raised) = RAISED.take() {
        return Err(raised);
    }
    findings::report(py)?;
    outcome.map_err(exception)
}

#[inline]
fn is_shut_out() -> bool {
    EXITING.get().is_some_and(|&exiting| exiting != thread::current().id())
}

/// Whether this thread's call should give up. It runs Python's signal handlers.
pub fn is_interrupted() -> bool {
    // The library's own threads must not take the GIL.
    if DEPTH.get() == 0 {
        return false;
    }
    let raised = RAISED.take().or_else(|| match is_shut_out() {
        true => Some(PySystemExit::new_err(())),
        false => Python::try_attach(|py| py.check_signals().err()).flatten(),
    });
    let is_raised = raised.is_some();
    RAISED.set(raised);
    is_raised
}

/// Brings daemon threads out of the library, and keeps them out. A driver crashes if its exit
/// handlers run while a thread is in it.
#[pyfunction]
pub fn prepare_exit(py: Python<'_>) {
    EXITING.get_or_init(|| thread::current().id());
    let start = Instant::now();
    py.detach(|| {
        while ACTIVE.load(SeqCst) > 0 && start.elapsed() < EXIT_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
    });
}
