//! Memory that CUDA can map, and the turns that the two take with it.
//!
//! Once CUDA has mapped it, it is CUDA's between vkrun's calls. A call that uses it first waits for
//! all of CUDA's work, and then for its own. Semaphores would spare the host those waits, but they
//! order only one stream, and a framework may use the memory on any of its streams, or destroy the
//! one that it named.

mod driver;

use std::sync::{Arc, OnceLock};

use parking_lot::ReentrantMutex;
use vkrun::{Buffer, Context, Result};

use self::driver::Mapping;
pub use self::driver::ordinal;

/// Held during a turn of vkrun's, and while memory becomes CUDA's.
static TURN: ReentrantMutex<()> = ReentrantMutex::new(());

pub struct Exportable {
    // It is dropped first, and waits for CUDA.
    mapping: OnceLock<Mapping>,
    pub buffer: Buffer<u8>,
}

impl Exportable {
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        Ok(Self { mapping: OnceLock::new(), buffer: context.exportable(size)? })
    }

    /// Gives its address in CUDA, once the work so far is done.
    pub fn map(&self, context: &Context) -> Result<u64> {
        // This fails in a capture and in a forked child, before anything has changed.
        context.wait()?;
        let _turn = TURN.lock();
        if self.mapping.get().is_none() {
            let mapping = Mapping::new(&self.buffer)?;
            // SAFETY: from here on, `in_turn` acquires it before each use.
            unsafe { self.buffer.release_to_external()? };
            self.mapping.get_or_init(|| mapping);
        }
        context.wait()?;
        Ok(self.mapping.get().map_or(0, Mapping::address))
    }
}

/// Runs `work`, which queues work on `used`.
pub fn in_turn(
    context: &Context,
    used: &[Arc<Exportable>],
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if used.is_empty() {
        return work();
    }
    // A forked child fails here, where the lock may be taken for good and CUDA does not work.
    context.flush()?;
    let _turn = TURN.lock();
    let mut mapped = Vec::from_iter(used.iter().filter(|it| it.mapping.get().is_some()));
    mapped.sort_by_key(|it| Arc::as_ptr(it));
    mapped.dedup_by_key(|it| Arc::as_ptr(it));
    let Some(mapping) = mapped.first().and_then(|it| it.mapping.get()) else { return work() };

    mapping.wait_for_cuda()?;
    // SAFETY: CUDA has finished all its work.
    let acquired = mapped.iter().try_for_each(|it| unsafe { it.buffer.acquire_from_external() });
    let outcome = acquired.and_then(|()| work());
    // SAFETY: every later use goes through this function.
    let released = mapped.iter().try_for_each(|it| unsafe { it.buffer.release_to_external() });
    outcome.and(released).and(context.wait())
}
