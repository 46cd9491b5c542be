//! A thread that makes the driver's calls for a long run of dispatches.
//!
//! The driver takes longer to record a dispatch than vkrun takes to check it. With this thread the
//! two overlap. Only `vkCmd*` calls move here, and those cannot fail. Beginning, ending and
//! submitting stay with the caller, who first [catches up](RecordingThread::catch_up).

use std::{
    collections::VecDeque,
    hint, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard, RwLock};

use super::{
    Device,
    dispatch_list::{DispatchList, ListedDispatch},
};
use crate::plan::pacer::LARGEST_BATCH;

/// The dispatches that are handed over together, so that they share the cost of the lock.
const LIST_LEN: usize = 16;

/// How long the thread polls for more work before it sleeps. It spans a submission.
const IDLE_SPIN: Duration = Duration::from_micros(200);

/// How long a caller polls for the thread to finish before it sleeps. It spans a whole batch.
const CATCH_UP_SPIN: Duration = Duration::from_millis(1);

/// Every recording thread holds this for reading while it is in the driver.
static IN_DRIVER: RwLock<()> = RwLock::new(());

/// Keeps all recording threads out of the driver for good, whose exit handlers are about to run.
#[cfg(target_os = "linux")]
pub(super) fn stop_all(timeout: Duration) {
    mem::forget(IN_DRIVER.try_write_for(timeout));
}

struct Lists {
    /// In the order in which they must be recorded.
    waiting: VecDeque<DispatchList>,
    spare: Vec<DispatchList>,
}

impl Lists {
    /// Enough for a whole batch, so that nothing is allocated however far the thread falls behind.
    fn new() -> Self {
        const COUNT: usize = LARGEST_BATCH / LIST_LEN + 1;
        let spare = (0..COUNT).map(|_| DispatchList::with_capacity(LIST_LEN)).collect();
        Self { waiting: VecDeque::with_capacity(COUNT), spare }
    }
}

struct Shared {
    lists: Mutex<Lists>,
    /// Whether any list is waiting. It is set under that lock, and polled without it.
    has_work: AtomicBool,
    /// Held from taking a list until it is recorded. This keeps the lists in order, and is the
    /// [external synchronisation] of the command buffer.
    ///
    /// [external synchronisation]:
    /// https://docs.vulkan.org/spec/latest/chapters/fundamentals.html#fundamentals-threadingbehavior
    recording: Mutex<()>,
    is_stopped: AtomicBool,
    device: Arc<Device>,
}

impl Shared {
    fn run(&self) {
        let mut idle_since = Instant::now();
        while !self.is_stopped.load(Relaxed) {
            if self.has_work.load(Relaxed) {
                let _in_driver = IN_DRIVER.read();
                self.record_waiting(&self.recording.lock());
            } else if idle_since.elapsed() < IDLE_SPIN {
                hint::spin_loop();
                continue;
            } else {
                thread::park();
            }
            idle_since = Instant::now();
        }
    }

    fn record_waiting(&self, _recording: &MutexGuard<'_, ()>) {
        let mut recorded = None;
        loop {
            let mut lists = self.lists.lock();
            lists.spare.extend(recorded);
            let Some(mut list) = lists.waiting.pop_front() else {
                return self.has_work.store(false, Relaxed);
            };
            drop(lists);
            // SAFETY: the promise of `RecordingThread::push`, and we hold `recording`.
            unsafe { list.record(&self.device) };
            recorded = Some(list);
        }
    }
}

/// Dropping it waits until the thread has left the driver. Dispatches may then be left unrecorded.
pub(crate) struct RecordingThread {
    /// The list that is being filled.
    open: DispatchList,
    /// Whether anything was pushed since the last [`Self::catch_up`].
    is_behind: bool,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl RecordingThread {
    /// If the system has no thread to give, `catch_up` does all the recording.
    pub(crate) fn new(device: &Arc<Device>) -> Self {
        #[cfg(target_os = "linux")]
        super::exit::add_handler();
        let shared = Arc::new(Shared {
            lists: Mutex::new(Lists::new()),
            has_work: AtomicBool::new(false),
            recording: Mutex::new(()),
            is_stopped: AtomicBool::new(false),
            device: device.clone(),
        });
        let theirs = shared.clone();
        let thread = thread::Builder::new().name("vkrun-record".into()).spawn(move || theirs.run());
        let thread = thread.inspect_err(|error| log::debug!("no recording thread: {error}")).ok();
        Self { open: DispatchList::with_capacity(LIST_LEN), is_behind: false, shared, thread }
    }

    /// Queues a dispatch to be recorded.
    ///
    /// # Safety
    ///
    /// The dispatch must be valid. Until [`Self::catch_up`] or the drop, its command buffer must
    /// stay open, nothing else may use that or its pool, and all that it uses must stay alive.
    #[inline(always)]
    pub(super) unsafe fn push(&mut self, dispatch: ListedDispatch<'_>) {
        self.is_behind = true;
        self.open.push(dispatch);
        if self.open.len() == LIST_LEN {
            self.hand_over();
            self.thread.iter().for_each(|handle| handle.thread().unpark());
        }
    }

    #[inline(never)]
    fn hand_over(&mut self) {
        let mut lists = self.shared.lists.lock();
        let next = lists.spare.pop().unwrap_or_default();
        lists.waiting.push_back(mem::replace(&mut self.open, next));
        self.shared.has_work.store(true, Relaxed);
    }

    /// Returns once all that was pushed is recorded. It never waits for the thread to wake: what
    /// that has not begun on is recorded here.
    #[inline]
    pub(super) fn catch_up(&mut self) {
        if mem::take(&mut self.is_behind) {
            self.hand_over();
            self.shared.record_waiting(&self.lock_recording());
        }
    }

    fn lock_recording(&self) -> MutexGuard<'_, ()> {
        let start = Instant::now();
        // A thread that sleeps on the lock would wake later than the batch is done.
        loop {
            match self.shared.recording.try_lock() {
                Some(guard) => return guard,
                None if start.elapsed() < CATCH_UP_SPIN => hint::spin_loop(),
                None => return self.shared.recording.lock(),
            }
        }
    }
}

impl Drop for RecordingThread {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Relaxed);
        self.shared.lists.lock().waiting.clear();
        if let Some(handle) = self.thread.take() {
            handle.thread().unpark();
            // After `stop_all` the thread may be stuck, but then it is outside the driver.
            if !IN_DRIVER.is_locked_exclusive() {
                _ = handle.join();
            }
        }
    }
}
