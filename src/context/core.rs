//! What all handles of one context share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

use super::{
    graph::Captures,
    notifier::{Notifier, Wakers},
    observe::Observer,
    stream::Stream,
    transfer::StagingRing,
};
use crate::{
    debug::Census,
    error::{Error, ErrorKind, Result},
    plan::cache::Owner,
    raw::{Point, Queue},
    runtime::{Adapter, QueueLoan},
};

/// A context's queued work. Nobody waits while holding this.
pub(super) struct Streams {
    pub main: Stream,
    /// Copies that run beside the main stream, on the adapter's transfer queue. Each is followed
    /// by a wait on the main stream, so that stream's order covers them.
    pub side: Option<Stream>,
    pub ring: Option<StagingRing>,
}

impl Streams {
    fn each(&mut self) -> impl Iterator<Item = &mut Stream> {
        std::iter::once(&mut self.main).chain(&mut self.side)
    }
}

pub(super) struct Core {
    // Dropped in this order: the streams finish their work, and then nothing is left to notify.
    streams: Mutex<Streams>,
    /// Carries copies to other adapters, whose queues wait for them. No waker may hold those up.
    pub couriers: Notifier,
    pub wakers: Wakers,
    pub captures: Captures,
    pub observer: Observer,
    pub id: Owner,
    loan: QueueLoan,
    pub adapter: Adapter,
}

impl Core {
    pub(super) fn new(adapter: &Adapter) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        adapter.device().alive()?;
        let loan = adapter.lend_queue();
        let main = Stream::new(adapter.device(), loan.queue())?;
        Ok(Arc::new(Self {
            streams: Mutex::new(Streams { main, side: None, ring: None }),
            couriers: Notifier::default(),
            wakers: Wakers::default(),
            captures: Captures::default(),
            observer: Observer::new(adapter),
            id: NEXT_ID.fetch_add(1, Relaxed),
            loan,
            adapter: adapter.clone(),
        }))
    }

    pub(super) fn queue(&self) -> &Arc<Queue> {
        self.loan.queue()
    }

    /// Locks the streams for more work, after waiting for the GPU if it is too far behind.
    #[inline]
    pub(super) fn lock(&self) -> Result<MutexGuard<'_, Streams>> {
        loop {
            let mut streams = self.lock_now()?;
            let Some(oldest) = streams.each().find_map(Stream::backlog) else { return Ok(streams) };
            drop(streams);
            oldest.wait()?;
            self.collect()?;
        }
    }

    /// Locks the streams without waiting for the GPU.
    #[inline]
    pub(super) fn lock_now(&self) -> Result<MutexGuard<'_, Streams>> {
        self.adapter.device().alive()?;
        let streams = self.streams.lock();
        streams.main.check_poison()?;
        Ok(streams)
    }

    /// Submits all queued work, and gives the point at which it is done.
    pub(super) fn flush(&self) -> Result<Point> {
        self.lock_now()?.main.flush()
    }

    pub(super) fn wait(&self, timeout: Duration) -> Result<()> {
        let Point { timeline, value } = self.flush()?;
        timeline.wait(value, timeout)?;
        self.collect()
    }

    /// Waits for work whose results the host is about to use. Waiting is not enough: the work may
    /// have run on data that never came.
    pub(super) fn wait_for_results(&self, done: &Point) -> Result<()> {
        done.wait()?;
        self.streams.lock().main.deliveries.check()
    }

    /// Lets go of all that completed batches hold.
    pub(super) fn collect(&self) -> Result<()> {
        self.lock_now()?.each().try_for_each(Stream::collect)
    }

    fn list_live_buffers(&self, error: Error) -> Error {
        match self.adapter.census().and_then(Census::listing) {
            Some(listing) => Error::new(error.kind(), format!("{error}; live buffers: {listing}")),
            None => error,
        }
    }

    /// Runs an allocation. If memory is short, frees all that can be freed and tries once more.
    pub(super) fn allocate<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        self.adapter.device().alive()?;
        match attempt() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                log::debug!("{error}; waiting for queued work and emptying the cache");
                self.wait(Duration::MAX)?;
                self.adapter.buffers().trim();
                attempt().map_err(|error| self.list_live_buffers(error))
            }
            result => result,
        }
    }
}
