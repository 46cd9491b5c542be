//! A wrapped [`ash::Entry`] between the library and the real loader.
//!
//! Through it a test presents made-up GPUs, watches the calls that the library makes, and makes
//! them fail. Each [`Seam`] has state of its own, so tests run in parallel. The validation layer
//! sits below the seam and sees the real device, so the seam itself checks the rules that follow
//! from what it made up; [`Seam::assert_clean`] reports breaches of those, and leaks.

#[macro_use]
mod dispatch;
mod commands;
mod device;
mod gpu;
mod instance;
mod loss;
mod memory;
mod objects;
mod physical;
mod profile;
mod queues;

use std::{
    collections::{BTreeMap, HashMap},
    ffi::CStr,
    sync::Arc,
    time::{Duration, Instant},
};

use ash::vk;
use parking_lot::{Condvar, Mutex, MutexGuard};

#[allow(unused_imports)] // Each test binary uses a part.
pub use {
    gpu::{Family, Gpu},
    instance::{Callback, real_entry},
    memory::MemoryLayout,
};

/// One test's view of Vulkan. Clones share their state.
#[derive(Clone, Default)]
pub struct Seam(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    resumed: Condvar,
}

#[derive(Default)]
struct State {
    every_gpu: Arc<Gpu>,
    made_up_gpus: Option<Vec<Arc<Gpu>>>,
    hidden: Vec<&'static CStr>,
    added_extensions: Vec<&'static CStr>,

    counts: HashMap<&'static str, usize>,
    log: Option<Vec<Call>>,
    live: BTreeMap<&'static str, isize>,
    heap_usage: [u64; vk::MAX_MEMORY_HEAPS],
    breaches: Vec<String>,
    callbacks: Vec<Callback>,

    faults: Vec<Fault>,
    injected: usize,
    swallow_barriers: bool,
    late_queries: bool,
    outlast_polls: bool,
    was_reset: bool,
    stalled_since: Option<Instant>,
    clock: Option<Box<dyn FnMut(u64) -> u64 + Send>>,
}

impl State {
    /// A stall that outlasts any test's patience is a breach, and ends, so that nothing hangs.
    fn is_stalled(&mut self) -> bool {
        if self.stalled_since.take_if(|since| since.elapsed() > LONGEST_STALL).is_some() {
            self.breaches.push("a call blocked during a stall".into());
        }
        self.stalled_since.is_some() && !self.was_reset
    }
}

const LONGEST_STALL: Duration = Duration::from_secs(60);

/// Fails `times` calls of one function, after letting `skip` pass.
struct Fault {
    function: &'static str,
    skip: usize,
    times: usize,
    error: vk::Result,
}

/// A call that the library made.
#[derive(Clone, Debug)]
pub struct Call {
    /// As the specification spells it: `vkQueueSubmit`.
    pub name: &'static str,
    /// Whether it returns a `VkResult`.
    pub fallible: bool,
    pub thread: std::thread::ThreadId,
    pub detail: Detail,
}

/// The arguments that tests ask about.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    None,
    Instance { flags: vk::InstanceCreateFlags, layers: Vec<String>, extensions: Vec<String> },
    Device { extensions: Vec<String> },
    Allocation { memory: vk::DeviceMemory, size: u64, flags: vk::MemoryPropertyFlags },
    Binding { buffer: vk::Buffer, memory: vk::DeviceMemory },
    ImageMemory { is_mappable: bool },
    Copy { from: vk::Buffer, to: vk::Buffer },
    Barrier { to_stages: vk::PipelineStageFlags, to_access: vk::AccessFlags },
    Name { of: vk::ObjectType },
    PipelineCache { bytes: usize },
    Submit { family: u32, queue: u32 },
}

/// What the library will find. Set these before it starts.
impl Seam {
    /// A seam that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shows every real device with these changes.
    pub fn gpu(self, gpu: Gpu) -> Self {
        self.state().every_gpu = Arc::new(gpu);
        self
    }

    /// Shows these devices in place of the real ones. One real device does the work of all.
    pub fn gpus(self, gpus: impl IntoIterator<Item = Gpu>) -> Self {
        self.state().made_up_gpus = Some(gpus.into_iter().map(Arc::new).collect());
        self
    }

    /// Hides a layer or an instance extension.
    pub fn hide(self, name: &'static CStr) -> Self {
        self.state().hidden.push(name);
        self
    }

    /// Offers an instance extension, which the real loader will not be asked for.
    pub fn add_extension(self, name: &'static CStr) -> Self {
        self.state().added_extensions.push(name);
        self
    }

    /// The entry for `RuntimeConfig::entry`. Keep the seam until the runtime has started.
    pub fn entry(&self) -> ash::Entry {
        instance::entry(self)
    }
}

/// Watching.
impl Seam {
    /// Whether the seam sees the calls of a function.
    pub fn wraps(function: &str) -> bool {
        instance::ENTRY_FUNCTIONS.contains(&function)
            || dispatch::find_hook(function).or(loss::find(function)).is_some()
    }

    /// How often a function has been called.
    pub fn count(&self, function: &str) -> usize {
        assert!(Self::wraps(function), "the seam does not wrap {function}");
        self.state().counts.get(function).copied().unwrap_or(0)
    }

    /// Starts to keep a list of calls, afresh.
    pub fn record(&self) {
        self.state().log = Some(Vec::new());
    }

    /// The calls since [`record`](Self::record), in order.
    pub fn calls(&self) -> Vec<Call> {
        self.state().log.clone().expect("call `record` first")
    }

    /// The objects that exist now, counted by type: `Buffer`, `DeviceMemory`.
    pub fn live(&self) -> BTreeMap<&'static str, isize> {
        self.state().live.iter().map(|(&kind, &n)| (kind, n)).filter(|&(_, n)| n != 0).collect()
    }

    /// The size of all live `VkDeviceMemory`.
    pub fn allocated_bytes(&self) -> u64 {
        self.state().heap_usage.iter().sum()
    }

    /// The debug callbacks that the library has installed.
    pub fn callbacks(&self) -> Vec<Callback> {
        self.state().callbacks.clone()
    }

    /// Takes the breaches of the made-up device's rules so far.
    pub fn take_breaches(&self) -> Vec<String> {
        std::mem::take(&mut self.state().breaches)
    }

    /// Panics if a rule was broken or an object is alive. Call it after dropping the runtime.
    #[track_caller]
    pub fn assert_clean(&self) {
        let breaches = self.take_breaches();
        assert!(breaches.is_empty(), "the made-up device was misused: {breaches:#?}");
        assert!(self.live().is_empty(), "leaked: {:?}", self.live());
    }
}

/// Interfering. The real driver never sees a fault, so all of this is safe on a real GPU.
impl Seam {
    /// Fails the `nth` call of a function, counted from now and from 0.
    ///
    /// `ERROR_DEVICE_LOST` lasts: later submits and waits on that device return it too.
    pub fn fail(&self, function: &'static str, nth: usize, error: vk::Result) {
        self.fail_times(function, nth, 1, error);
    }

    /// Fails every call of a function until [`heal`](Self::heal).
    pub fn fail_always(&self, function: &'static str, error: vk::Result) {
        self.fail_times(function, 0, usize::MAX, error);
    }

    /// Fails `times` calls in a row, from the `nth`.
    pub fn fail_times(&self, function: &'static str, nth: usize, times: usize, error: vk::Result) {
        assert!(Self::wraps(function), "the seam does not wrap {function}");
        self.state().faults.push(Fault { function, skip: nth, times, error });
    }

    /// Withdraws the faults that have not struck yet. A lost device stays lost.
    pub fn heal(&self) {
        self.state().faults.clear();
    }

    /// How many calls have been failed on request.
    pub fn injected(&self) -> usize {
        self.state().injected
    }

    /// Whether pipeline barriers are dropped on their way to the layer and the driver.
    pub fn swallow_barriers(&self, swallow: bool) {
        self.state().swallow_barriers = swallow;
    }

    /// From now on a query is available only to a call that waits for it, as on MoltenVK just after
    /// its batch has completed.
    pub fn delay_queries(&self) {
        self.state().late_queries = true;
    }

    /// Whether work appears to finish only once a call blocks for it, however fast the device is.
    pub fn outlast_polls(&self, outlast: bool) {
        self.state().outlast_polls = outlast;
    }

    /// From now on every timeline semaphore reads `u64::MAX` and every wait succeeds, as on some
    /// drivers after the GPU was reset.
    pub fn reset_silently(&self) {
        self.state().was_reset = true;
        self.0.resumed.notify_all();
    }

    /// Until the guard is dropped, no more work appears to finish: timeline semaphores keep the
    /// value that they were last seen at, and waits for more block or time out.
    pub fn stall(&self) -> Stall {
        self.state().stalled_since = Some(Instant::now());
        Stall(self.clone())
    }

    /// Passes each timestamp that the host reads through `clock`.
    pub fn rewrite_timestamps(&self, clock: impl FnMut(u64) -> u64 + Send + 'static) {
        self.state().clock = Some(Box::new(clock));
    }
}

/// See [`Seam::stall`].
#[must_use]
pub struct Stall(Seam);

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.state().stalled_since = None;
        self.0.0.resumed.notify_all();
    }
}

/// For the hooks.
impl Seam {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Notes a call. Returns its place in the log, and the error if it is to fail.
    fn enter(&self, name: &'static str, fallible: bool) -> (Option<usize>, Option<vk::Result>) {
        let state = &mut *self.state();
        *state.counts.entry(name).or_default() += 1;
        let place = state.log.as_mut().map(|log| {
            log.push(Call {
                name,
                fallible,
                thread: std::thread::current().id(),
                detail: Detail::None,
            });
            log.len() - 1
        });
        let mut error = None;
        for fault in state.faults.iter_mut().filter(|f| f.function == name && f.times > 0) {
            if fault.skip > 0 {
                fault.skip -= 1;
            } else {
                fault.times -= 1;
                error = Some(fault.error);
            }
        }
        state.injected += usize::from(error.is_some());
        (place, error)
    }

    fn describe(&self, place: Option<usize>, detail: impl FnOnce() -> Detail) {
        if let Some(place) = place
            && let Some(call) = self.state().log.as_mut().and_then(|log| log.get_mut(place))
        {
            call.detail = detail();
        }
    }

    fn track(&self, kind: &'static str, change: isize) {
        *self.state().live.entry(kind).or_default() += change;
    }

    /// A hook cannot panic, since it is called through the C ABI.
    fn require(&self, rule_holds: bool, breach: impl FnOnce() -> String) {
        if !rule_holds {
            self.state().breaches.push(breach());
        }
    }
}
