//! What all views of one buffer, image or sampler share, and who may use it.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;

use super::{Context, core::Core};
use crate::{
    debug::Resident,
    error::{Bytes, Error, Result, ensure, error},
    plan::memory::Place,
    raw::{Operand, Resource},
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

pub(super) struct Handle {
    /// Empty for a buffer that was made in a capture: a temporary never gets memory of its own.
    pub resource: OnceLock<Arc<Resource>>,
    /// The cache that a buffer goes back to.
    pub place: Option<Place>,
    pub size: u64,
    pub sharing: Sharing,
    /// Whether a guard lends it to the host. Set only under the context's lock.
    pub mapped: AtomicBool,
    pub name: Mutex<Option<String>>,
    /// Its place in the list of live buffers, if there is one.
    resident: OnceLock<Resident>,
    pub core: Arc<Core>,
}

impl Handle {
    /// A handle with no resource yet.
    pub(super) fn new(core: &Arc<Core>, size: u64, place: Option<Place>) -> Self {
        Self {
            resource: OnceLock::new(),
            place,
            size,
            sharing: Sharing::Owned,
            mapped: AtomicBool::new(false),
            name: Mutex::new(None),
            resident: OnceLock::new(),
            core: core.clone(),
        }
    }

    /// A handle for a resource that is destroyed with it, and never cached.
    pub(super) fn of(core: &Arc<Core>, size: u64, resource: Arc<Resource>) -> Self {
        let mut handle = Self::new(core, size, None);
        handle.resource = resource.into();
        handle
    }

    /// A buffer with undefined contents. One in host memory is idle.
    pub(super) fn buffer(core: &Arc<Core>, size: u64, place: Place) -> Result<Arc<Self>> {
        let handle = Self::new(core, size, Some(place));
        handle.back()?;
        Ok(Arc::new(handle))
    }

    /// A buffer in host memory that holds `bytes`.
    pub(super) fn holding(core: &Arc<Core>, bytes: &[u8]) -> Result<Arc<Self>> {
        let handle = Self::buffer(core, bytes.len() as u64, Place::Host)?;
        // SAFETY: it is idle, and nobody else has it yet.
        unsafe { handle.resource()?.buffer().write(0, bytes) }?;
        Ok(handle)
    }

    /// The resource, allocated now if it is a buffer that has none yet.
    pub(super) fn back(&self) -> Result<&Arc<Resource>> {
        if let (None, Some(place)) = (self.resource.get(), self.place) {
            let Core { adapter, id, .. } = &*self.core;
            let owner = (place == Place::Device).then_some(*id);
            let buffer =
                self.core.allocate(|| adapter.buffers().buffer(self.size, place, owner))?;
            match &*self.name.lock() {
                Some(name) => buffer.set_name(name),
                // A cached buffer still has its last user's name.
                None if place == Place::Device && self.core.observer.is_active() => {
                    buffer.set_name("buffer")
                }
                None => {}
            }
            if place == Place::Device {
                self.resident();
            }
            self.resource.get_or_init(|| buffer);
        }
        self.resource()
    }

    pub(super) fn resource(&self) -> Result<&Arc<Resource>> {
        self.resource.get().ok_or_else(|| {
            error!(InvalidArgument, "{self} was made in a capture that has not ended with success")
        })
    }

    #[cold]
    fn unavailable(&self) -> Error {
        self.resource().err().unwrap_or_else(|| {
            error!(InvalidArgument, "{self} is mapped; drop the guard before using the buffer")
        })
    }

    pub(super) fn rename(self: &mut Arc<Self>, name: &str) {
        // Only through the last handle, since no other thread may use the object meanwhile.
        if let Some(resource) = Arc::get_mut(self).and_then(|only| only.resource.get()) {
            resource.set_name(name);
        }
        let mut own = self.name.lock();
        self.resident().inspect(|resident| resident.rename(name));
        *own = Some(name.to_owned());
    }

    fn resident(&self) -> Option<&Resident> {
        let census = self.core.adapter.census()?;
        Some(self.resident.get_or_init(|| census.enter(self.size)))
    }

    /// The context for the calls that name none: inside a capture on this thread, the capture's.
    pub(super) fn context(&self) -> Context {
        Context { capture: self.core.captures.on_this_thread(), core: self.core.clone() }
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.name.lock(), self.place) {
            (Some(name), _) => write!(f, "`{name}`"),
            (None, Some(_)) => write!(f, "a buffer of {}", Bytes(self.size)),
            (None, None) => f.write_str("an unnamed resource"),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let (Some(buffer), Some(place)) = (self.resource.take(), self.place) {
            let owner = (self.sharing == Sharing::Owned).then_some(self.core.id);
            self.core.adapter.buffers().recycle(buffer, place, owner);
        }
    }
}

/// A command's use of a range of a handle.
#[derive(Clone, Copy)]
pub(super) struct Arg<'a> {
    pub handle: &'a Arc<Handle>,
    pub offset: u64,
    pub size: u64,
    pub write: bool,
}

impl<'a> Arg<'a> {
    #[inline]
    pub(super) fn whole(handle: &'a Arc<Handle>, write: bool) -> Self {
        Self { handle, offset: 0, size: handle.size, write }
    }

    /// Checks that `core`'s work may use it so.
    #[inline]
    pub(super) fn check_owner(self, core: &Arc<Core>) -> Result<()> {
        if self.is_owned_by(core) { Ok(()) } else { self.check_sharing(core) }
    }

    #[inline]
    fn is_owned_by(self, core: &Arc<Core>) -> bool {
        self.handle.sharing == Sharing::Owned && Arc::ptr_eq(&self.handle.core, core)
    }

    #[inline(never)]
    fn check_sharing(self, core: &Arc<Core>) -> Result<()> {
        let handle = &**self.handle;
        ensure!(
            handle.core.adapter == core.adapter,
            InvalidArgument,
            "{handle} belongs to a context of another adapter; bring its contents over with `copy_from`"
        );
        ensure!(
            handle.sharing != Sharing::Owned,
            InvalidArgument,
            "{handle} belongs to another context; use `move_to`, `freeze` or `copy_from`"
        );
        ensure!(
            handle.sharing == Sharing::Shared || !self.write,
            InvalidArgument,
            "{handle} is frozen, so it cannot be written; declare the binding `readonly`, or use a copy"
        );
        Ok(())
    }

    /// Checks that `core`'s work may use it so at this moment. Its streams must be locked.
    #[inline]
    pub(super) fn check(self, core: &Arc<Core>) -> Result<()> {
        self.resolve(core).map(drop)
    }

    /// `None` only where [`Self::check`] fails.
    #[inline]
    pub(super) fn operand(self) -> Option<Operand<'a>> {
        self.handle.resource.get().map(|resource| self.on(resource))
    }

    /// As [`Self::check`], and gives the operand.
    #[inline]
    pub(super) fn resolve(self, core: &Arc<Core>) -> Result<Operand<'a>> {
        self.check_owner(core)?;
        match self.operand() {
            Some(operand) if !self.handle.mapped.load(Ordering::Acquire) => Ok(operand),
            _ => Err(self.handle.unavailable()),
        }
    }

    #[inline]
    pub(super) fn on(self, resource: &'a Arc<Resource>) -> Operand<'a> {
        Operand { resource, offset: self.offset, size: self.size, write: self.write }
    }

    /// `size` bytes of it, from its byte `start`.
    pub(super) fn part(self, start: u64, size: u64) -> Self {
        Self { offset: self.offset + start, size, ..self }
    }

    #[inline]
    pub(super) fn overlaps(self, other: Arg<'_>) -> bool {
        Arc::ptr_eq(self.handle, other.handle)
            && self.offset.max(other.offset)
                < (self.offset + self.size).min(other.offset + other.size)
    }

    #[inline]
    pub(super) fn same_range(self, other: Arg<'_>) -> bool {
        Arc::ptr_eq(self.handle, other.handle)
            && (self.offset, self.size) == (other.offset, other.size)
    }
}
