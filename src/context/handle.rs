//! What all views of one buffer, image or sampler share, and who may use it.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, ThreadId},
};

use parking_lot::Mutex;

use super::{core::Core, written::Written};
use crate::{
    debug::LiveBufferEntry,
    error::{Bytes, Error, Result, error},
    plan::memory::MemoryDomain,
    raw::{Resource, fork},
};

/// Which contexts may use a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sharing {
    /// Only its own.
    Owned,
    /// All of the adapter's, for reading.
    Frozen,
    /// All of the adapter's, in an order that the user arranges.
    Shared,
}

/// The id of this thread, without the reference count that `thread::current` takes.
pub(super) fn this_thread() -> ThreadId {
    thread_local!(static ID: ThreadId = thread::current().id());
    ID.with(|id| *id)
}

pub(super) struct Handle {
    /// Unique in the process, and never reused.
    pub id: u64,
    /// The thread that made it.
    pub creator: ThreadId,
    /// Empty for a buffer that was made in a capture: a temporary never gets memory of its own.
    pub resource: OnceLock<Arc<Resource>>,
    /// The cache that a buffer goes back to.
    pub domain: Option<MemoryDomain>,
    pub size: u64,
    pub sharing: Sharing,
    /// Whether a guard from `Buffer::map` exists. Set only under the context's lock.
    pub mapped: AtomicBool,
    pub name: Mutex<Option<String>>,
    pub written: Written,
    /// Its place in the list of live buffers, if there is one.
    live_entry: OnceLock<LiveBufferEntry>,
    pub core: Arc<Core>,
}

impl Handle {
    /// A handle with no resource yet.
    pub(super) fn new(core: &Arc<Core>, size: u64, domain: Option<MemoryDomain>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            creator: this_thread(),
            resource: OnceLock::new(),
            domain,
            size,
            sharing: Sharing::Owned,
            mapped: AtomicBool::new(false),
            name: Mutex::new(None),
            written: Written::default(),
            live_entry: OnceLock::new(),
            core: core.clone(),
        }
    }

    /// A handle for a resource that is destroyed with it, and never cached.
    pub(super) fn of(core: &Arc<Core>, size: u64, resource: Arc<Resource>) -> Self {
        let mut handle = Self::new(core, size, None);
        handle.resource = resource.into();
        handle
    }

    /// A buffer with undefined contents. If it is in host memory, no GPU work is still using it.
    pub(super) fn buffer(core: &Arc<Core>, size: u64, domain: MemoryDomain) -> Result<Arc<Self>> {
        let mut handle = Self::new(core, size, Some(domain));
        handle.resource = handle.allocate(domain, None)?.into();
        Ok(Arc::new(handle))
    }

    /// A buffer in host memory that holds `bytes`.
    pub(super) fn holding(core: &Arc<Core>, bytes: &[u8]) -> Result<Arc<Self>> {
        let handle = Self::buffer(core, bytes.len() as u64, MemoryDomain::Host)?;
        // SAFETY: it is idle, and nobody else has it yet.
        unsafe { handle.resource()?.buffer().write(0, bytes) }?;
        Ok(handle)
    }

    /// The resource, allocated now if it is a buffer that has none yet.
    pub(super) fn ensure_memory(&self) -> Result<&Arc<Resource>> {
        if let (None, Some(domain)) = (self.resource.get(), self.domain) {
            let name = self.name.lock().clone();
            let buffer = self.allocate(domain, name.as_deref())?;
            self.resource.get_or_init(|| buffer);
        }
        self.resource()
    }

    #[inline]
    fn allocate(&self, domain: MemoryDomain, name: Option<&str>) -> Result<Arc<Resource>> {
        let Core { adapter, id, observer, .. } = &*self.core;
        let owner = (domain == MemoryDomain::Device).then_some(*id);
        let buffer = self.core.allocate(|| adapter.buffers().buffer(self.size, domain, owner))?;
        match name {
            Some(name) => buffer.set_name(name),
            // A buffer from the cache still has its previous user's debug name, so reset that.
            None if domain == MemoryDomain::Device && observer.is_active() => {
                buffer.set_name("buffer")
            }
            None => {}
        }
        if domain == MemoryDomain::Device {
            self.live_entry();
        }
        Ok(buffer)
    }

    pub(super) fn resource(&self) -> Result<&Arc<Resource>> {
        self.resource.get().ok_or_else(|| {
            error!(InvalidArgument, "{self} was made in a capture that has not ended with success")
        })
    }

    #[cold]
    pub(super) fn unavailable(&self) -> Error {
        self.resource().err().unwrap_or_else(|| {
            error!(InvalidArgument, "{self} is mapped; drop the guard before using the buffer")
        })
    }

    pub(super) fn rename(self: &mut Arc<Self>, name: &str) {
        // Vulkan requires external synchronisation for naming an object, so this is done only if
        // there is no other handle through which a thread could be using it.
        if let Some(resource) = Arc::get_mut(self).and_then(|only| only.resource.get()) {
            resource.set_name(name);
        }
        let mut own = self.name.lock();
        self.live_entry().inspect(|live_entry| live_entry.rename(name));
        *own = Some(name.to_owned());
    }

    fn live_entry(&self) -> Option<&LiveBufferEntry> {
        let live_buffers = self.core.adapter.live_buffers()?;
        Some(self.live_entry.get_or_init(|| live_buffers.add(self.size)))
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.name.lock(), self.domain) {
            (Some(name), _) => write!(f, "`{name}`"),
            (None, Some(_)) => write!(f, "a buffer of {}", Bytes(self.size)),
            (None, None) => f.write_str("an unnamed resource"),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if fork::is_child() {
            return std::mem::forget((self.resource.take(), self.live_entry.take()));
        }
        if let (Some(buffer), Some(domain)) = (self.resource.take(), self.domain) {
            let owner = (self.sharing == Sharing::Owned).then_some(self.core.id);
            self.core.adapter.buffers().recycle(buffer, domain, owner);
        }
    }
}
