//! What one stream has in flight.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::{Pipeline, Queue, Timeline};

/// A stream's submissions, for the report on a lost device and for the wait at exit. They are kept
/// outside the stream, because the thread that needs them may already hold the stream's lock.
pub(crate) struct Submissions {
    /// Each with the value that its batch signals.
    kernels: Mutex<VecDeque<(u64, Arc<Pipeline>)>>,
    /// The value of the last batch that the queue accepted, if the process waits for it at exit.
    pub(super) last: AtomicU64,
    pub(super) timeline: Arc<Timeline>,
    pub(super) queue: Arc<Queue>,
}

impl Submissions {
    pub(crate) fn new(queue: &Arc<Queue>, timeline: &Arc<Timeline>) -> Arc<Self> {
        let submissions = Arc::new(Self {
            kernels: Mutex::new(VecDeque::with_capacity(64)),
            last: AtomicU64::new(0),
            timeline: timeline.clone(),
            queue: queue.clone(),
        });
        queue.device.streams.add(Arc::downgrade(&submissions));
        submissions
    }

    /// Records a batch's kernels before the batch is submitted, because the submit call itself may
    /// report a lost device.
    pub(crate) fn prepare<'a>(&self, batch: u64, kernels: impl Iterator<Item = &'a Arc<Pipeline>>) {
        self.kernels.lock().extend(kernels.map(|kernel| (batch, kernel.clone())));
    }

    pub(crate) fn submitted(self: &Arc<Self>, batch: u64) {
        if self.queue.device.workarounds().finish_work_at_exit
            && self.last.swap(batch, Relaxed) == 0
        {
            #[cfg(target_os = "linux")]
            super::exit::finish_first(self);
        }
    }

    /// Forgets the batches up to `completed`.
    pub(crate) fn completed(&self, completed: u64) {
        let mut kernels = self.kernels.lock();
        while kernels.pop_front_if(|(batch, _)| *batch <= completed).is_some() {}
    }

    /// The kernels whose work has not been seen to finish.
    pub(super) fn pending(&self) -> Vec<Arc<Pipeline>> {
        let (kernels, seen) = (self.kernels.lock(), self.timeline.seen());
        let pending = kernels.iter().filter(|(batch, _)| *batch > seen);
        pending.map(|(_, kernel)| kernel.clone()).collect()
    }
}
