//! Keeps a forked child away from its parent's Vulkan objects.
//!
//! `fork` copies the calling thread alone. A driver's own threads are gone in the child, and locks
//! that they held stay taken, so a call into the driver can hang. The child also shares the
//! parent's device files, so destroying an object there could destroy the parent's.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use crate::error::{Result, ensure};

/// How many [`InUse`] there are.
static USERS: AtomicUsize = AtomicUsize::new(0);

static IS_CHILD: AtomicBool = AtomicBool::new(false);

static HAD_LAYER: AtomicBool = AtomicBool::new(false);

/// Notes that a device runs under the validation layer.
pub(super) fn note_layer() {
    HAD_LAYER.store(true, Relaxed);
}

/// Whether this process, or an ancestor, was forked while Vulkan was in use.
#[inline]
pub(crate) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Fails in such a process.
#[inline]
pub(crate) fn check() -> Result<()> {
    ensure!(
        !is_child(),
        InvalidArgument,
        "this process comes from a fork made after Vulkan had started, and drivers do not work \
         across a fork; fork before the first use of vkrun, or start the child as a new program \
         (`spawn`)"
    );
    Ok(())
}

/// Marks Vulkan as in use, while it lives. A runtime and a device each hold one, and a fork at any
/// other time is harmless.
pub(crate) struct InUse(());

impl InUse {
    pub(crate) fn new() -> Self {
        #[cfg(unix)]
        watch_for_forks();
        USERS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        USERS.fetch_sub(1, Relaxed);
    }
}

#[cfg(unix)]
fn watch_for_forks() {
    extern "C" fn in_child() {
        if USERS.load(Relaxed) > 0 {
            IS_CHILD.store(true, Relaxed);
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            if HAD_LAYER.load(Relaxed) {
                skip_exit_handlers();
            }
        }
    }

    static HANDLER: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler does not unwind, and uses only atomics and glibc's list of exit handlers.
    HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// The exit handler of validation layer 1.4.341 waits for the layer's threads, which a child lacks.
/// Handlers run in reverse order, so one that is added now can end the process before that.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn skip_exit_handlers() {
    use std::{
        ffi::{c_int, c_void},
        ptr::null_mut,
    };

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn end_now(status: c_int, _: *mut c_void) {
        // SAFETY: null stands for every open stream, and ending the process is always sound.
        unsafe {
            libc::fflush(null_mut());
            libc::_exit(status)
        }
    }
    // SAFETY: the declaration is glibc's, and the handler does not unwind.
    unsafe { on_exit(end_now, null_mut()) };
}

/// A value that owns Vulkan objects. A forked child leaks it, in place of dropping it.
#[derive(Clone)]
pub(crate) struct ProcessLocal<T>(ManuallyDrop<T>);

impl<T> ProcessLocal<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for ProcessLocal<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for ProcessLocal<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if !is_child() {
            // SAFETY: this is the value's last use.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}
