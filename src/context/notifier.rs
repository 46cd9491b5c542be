//! Runs jobs when a timeline reaches a value, for waits that nobody blocks on.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{
    error::{Result, error},
    raw::Point,
};

/// How long the thread blocks on one point before it polls all of them again.
const WAIT_SLICE: Duration = Duration::from_millis(2);

type Job = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
struct Jobs {
    waiting: Vec<(Point, Job)>,
    running: bool,
}

#[derive(Default)]
struct Shared {
    jobs: Mutex<Jobs>,
    /// Held while the thread holds clones of points, which keep their device alive.
    polling: Mutex<()>,
}

/// One thread, which exists only while there are jobs. Dropping it waits for them all.
#[derive(Default)]
pub(super) struct Notifier {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Notifier {
    /// Runs `job` with the outcome of waiting for a point that has been submitted.
    pub(super) fn after(
        &self,
        point: Point,
        job: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        let mut jobs = self.shared.jobs.lock();
        if !jobs.running {
            let shared = self.shared.clone();
            let thread =
                thread::Builder::new().name("vkrun waiter".into()).spawn(move || shared.serve());
            let thread =
                thread.map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            *self.thread.lock() = Some(thread);
            jobs.running = true;
        }
        jobs.waiting.push((point, Box::new(job)));
        Ok(())
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        if self.thread.get_mut().take().is_some_and(|thread| thread.join().is_err()) {
            log::error!("the thread that waits for the GPU panicked");
        }
    }
}

/// A notifier for wakers. They are the user's code and may block on anything, so nothing ever
/// waits for one.
#[derive(Default)]
pub(super) struct Wakers(Notifier);

impl Wakers {
    /// Calls `wake` once a point that has been submitted is reached, or waiting for it fails.
    pub(super) fn after(&self, point: Point, wake: impl FnOnce() + Send + 'static) -> Result<()> {
        self.0.after(point, |_| wake())
    }
}

impl Drop for Wakers {
    /// Does not join the thread. A future keeps its context alive, so by now there is no future
    /// left to wake.
    fn drop(&mut self) {
        let Notifier { shared, thread } = &mut self.0;
        shared.jobs.lock().waiting.clear();
        drop(shared.polling.lock());
        *thread.get_mut() = None;
    }
}

impl Shared {
    fn serve(&self) {
        while let Some(ready) = self.poll() {
            for (outcome, job) in ready {
                // If a panicking waker ended the thread, the other jobs would never run.
                if catch_unwind(AssertUnwindSafe(|| job(outcome))).is_err() {
                    log::error!("a waker panicked");
                }
            }
        }
    }

    /// Returns the jobs whose wait is over, blocking for at most one [`WAIT_SLICE`]. Returns `None`
    /// if there are no jobs left, which ends the thread.
    fn poll(&self) -> Option<Vec<(Result<()>, Job)>> {
        let _polling = self.polling.lock();
        let mut jobs = self.jobs.lock();
        jobs.running = !jobs.waiting.is_empty();
        let next = jobs.waiting.first()?.0.clone();
        let is_over = |(point, _): &mut (Point, Job)| !matches!(point.is_reached(), Ok(false));
        let ready: Vec<_> = jobs.waiting.extract_if(.., is_over).collect();
        drop(jobs);
        if ready.is_empty() {
            // The next look finds out what came of it.
            drop(next.timeline.block(next.value, WAIT_SLICE));
        }
        Some(ready.into_iter().map(|(point, job)| (point.wait(), job)).collect())
    }
}
