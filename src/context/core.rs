//! What all handles of one context share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

use super::{
    notifier::{Notifier, Wakers},
    observer::Observer,
    stream::Stream,
};
use crate::{
    debug::LiveBuffers,
    error::{Error, ErrorKind, Result},
    plan::{
        cache::{ContextId, MemoryUser},
        ring::Ring,
    },
    raw::{Point, Queue, Resource, fork::ProcessLocal},
    runtime::{Adapter, QueueAssignment},
};

/// How many batches each pending read adds to the limit on batches in flight, so that starting a
/// read never waits. A read can submit three: a full batch and a partial one of earlier work, and
/// the batch with its own copy.
const BATCHES_PER_READ: usize = 3;

/// How long to wait for a context's lock when its memory is being reclaimed. The wait needs a limit
/// because the calling thread itself may hold that lock, while it records raw commands.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// A context's staging ring, made by its first small write.
pub(super) struct StagingRing {
    pub space: Ring,
    pub buffer: Arc<Resource>,
}

/// A context's queued work. No thread waits for the GPU while it holds the lock on this.
pub(super) struct Streams {
    pub main: Stream,
    /// Copies that run on the adapter's transfer queue, concurrently with the main stream. The main
    /// stream waits for each of them, so its later work is ordered after them.
    pub transfer: Option<Stream>,
    pub ring: Option<StagingRing>,
}

impl Streams {
    fn each(&mut self) -> impl Iterator<Item = &mut Stream> {
        std::iter::once(&mut self.main).chain(&mut self.transfer)
    }
}

pub(super) struct Core {
    // These fields are dropped in the order of declaration. The streams finish their work first, so
    // the notifiers then have nothing left to wait for.
    streams: ProcessLocal<Mutex<Streams>>,
    /// Runs the host's part of copies to other adapters, whose queues wait for it. It does not
    /// share a thread with the wakers, because a waker may block.
    pub peer_copies: ProcessLocal<Notifier>,
    pub wakers: ProcessLocal<Wakers>,
    /// How many reads have been started, and not yet finished or dropped.
    pub pending_reads: AtomicUsize,
    pub observer: Observer,
    pub id: ContextId,
    assignment: QueueAssignment,
    pub adapter: Adapter,
}

impl Core {
    pub(super) fn new(adapter: &Adapter) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        adapter.device().alive()?;
        let assignment = adapter.assign_queue();
        let mut main = Stream::new(adapter.device(), assignment.queue())?;
        main.uses_thread = adapter.records_on_a_thread();
        let core = Arc::new(Self {
            streams: ProcessLocal::new(Mutex::new(Streams { main, transfer: None, ring: None })),
            peer_copies: ProcessLocal::new(Notifier::default()),
            wakers: ProcessLocal::new(Wakers::default()),
            pending_reads: AtomicUsize::new(0),
            observer: Observer::new(adapter),
            id: NEXT_ID.fetch_add(1, Relaxed),
            assignment,
            adapter: adapter.clone(),
        });
        adapter.buffers().add_context(Arc::<Self>::downgrade(&core));
        Ok(core)
    }

    pub(super) fn queue(&self) -> &Arc<Queue> {
        self.assignment.queue()
    }

    /// Locks the streams for more work, after waiting for the GPU if it is too far behind.
    #[inline(always)]
    pub(super) fn lock(&self) -> Result<MutexGuard<'_, Streams>> {
        let streams = self.lock_now()?;
        match streams.main.is_deep() || streams.transfer.as_ref().is_some_and(Stream::is_deep) {
            true => self.wait_for_backlog(streams),
            false => Ok(streams),
        }
    }

    #[cold]
    fn wait_for_backlog<'a>(
        &'a self,
        mut streams: MutexGuard<'a, Streams>,
    ) -> Result<MutexGuard<'a, Streams>> {
        loop {
            let extra_batches = BATCHES_PER_READ * self.pending_reads.load(Relaxed);
            let backlog = streams.each().find_map(|stream| stream.backlog(extra_batches));
            let Some(oldest) = backlog else { return Ok(streams) };
            drop(streams);
            oldest.wait()?;
            self.collect()?;
            streams = self.lock_now()?;
        }
    }

    /// Locks the streams without waiting for the GPU.
    #[inline(always)]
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

    pub(super) fn wait(&self) -> Result<()> {
        self.flush()?.wait()?;
        self.collect()
    }

    /// Waits for work whose results the host is about to use. It also fails if a peer copy that the
    /// work depends on has failed, because the work then ran without its input.
    pub(super) fn wait_for_results(&self, done: &Point) -> Result<()> {
        done.wait()?;
        let mut streams = self.streams.lock();
        streams.each().for_each(Stream::release_resources);
        streams.main.pending_copies.check()
    }

    /// Releases everything that completed batches hold.
    pub(super) fn collect(&self) -> Result<()> {
        self.lock_now()?.each().try_for_each(Stream::collect)
    }

    fn list_live_buffers(&self, error: Error) -> Error {
        match self.adapter.live_buffers().and_then(LiveBuffers::summary) {
            Some(summary) => Error::new(error.kind(), format!("{error}; live buffers: {summary}")),
            None => error,
        }
    }

    /// Runs an allocation. If memory is short, frees all that can be freed and tries once more.
    pub(super) fn allocate<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        self.adapter.device().alive()?;
        match attempt() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                log::debug!("{error}; waiting for queued work and emptying the cache");
                self.wait()?;
                self.adapter.buffers().trim(true);
                attempt().map_err(|error| self.list_live_buffers(error))
            }
            result => result,
        }
    }
}

impl MemoryUser for Core {
    fn release_memory(&self, finish_work: bool) {
        let lock = || self.streams.try_lock_for(LOCK_TIMEOUT);
        let release = || -> Result<()> {
            if finish_work {
                let done = lock().map(|mut streams| streams.main.flush_unless_blocked());
                done.transpose()?.flatten().iter().try_for_each(Point::wait)?;
            }
            let Some(mut streams) = lock() else { return Ok(()) };
            streams.each().try_for_each(Stream::trim)?;
            if streams.main.is_idle() {
                streams.ring = None;
            }
            Ok(())
        };
        // Only logged: if the error persists, the context's own next call reports it.
        if let Err(error) = release() {
            log::debug!("a context keeps its memory for now: {error}");
        }
    }
}
