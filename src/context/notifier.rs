//! Runs jobs when a timeline reaches a value, for waits that nobody blocks on.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use crate::{
    error::{Result, error},
    raw::Point,
};

type Job = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
struct Jobs {
    waiting: Vec<(Point, Job)>,
    running: bool,
}

/// One thread, which exists only while there are jobs.
#[derive(Default)]
pub(super) struct Notifier {
    jobs: Arc<Mutex<Jobs>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Notifier {
    /// Runs `job` with the outcome of waiting for a point that has been submitted.
    pub(super) fn after(
        &self,
        point: Point,
        job: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        let mut jobs = self.jobs.lock();
        if !jobs.running {
            let shared = self.jobs.clone();
            let thread =
                thread::Builder::new().name("vkrun waiter".into()).spawn(move || serve(&shared));
            let thread =
                thread.map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            *self.thread.lock() = Some(thread);
            jobs.running = true;
        }
        jobs.waiting.push((point, Box::new(job)));
        Ok(())
    }
}

/// How long one point is waited for, before the others get a look.
const TURN: std::time::Duration = std::time::Duration::from_millis(2);

fn serve(jobs: &Mutex<Jobs>) {
    loop {
        let mut guard = jobs.lock();
        let settled = |(point, _): &mut (Point, Job)| !matches!(point.is_reached(), Ok(false));
        let ready: Vec<_> = guard.waiting.extract_if(.., settled).collect();
        let next = guard.waiting.first().map(|(point, _)| point.clone());
        guard.running = next.is_some() || !ready.is_empty();
        drop(guard);
        match next {
            _ if !ready.is_empty() => ready.into_iter().for_each(run),
            // The next look finds out what came of it.
            Some(point) => drop(point.timeline.block(point.value, TURN)),
            None => return,
        }
    }
}

/// A waker is the user's code. If it took the thread down, the other jobs would never run.
fn run((point, job): (Point, Job)) {
    if catch_unwind(AssertUnwindSafe(|| job(point.wait()))).is_err() {
        log::error!("a waker panicked");
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        // A job may drop the last handle of its own context.
        let thread =
            self.thread.get_mut().take().filter(|t| t.thread().id() != thread::current().id());
        if thread.is_some_and(|thread| thread.join().is_err()) {
            log::error!("the thread that waits for the GPU panicked");
        }
    }
}
