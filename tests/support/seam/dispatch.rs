//! How a hook, which is a bare function pointer, finds its seam and the real function.
//!
//! The first word of every dispatchable handle points to a table of the loader's. An instance
//! shares that word with its physical devices, and a device with its queues and command buffers,
//! so it is the key to a [`Scope`].

use std::{
    collections::{BTreeMap, HashMap},
    ffi::{CStr, CString, c_char},
    sync::Arc,
};

use ash::vk::{self, Handle};
use parking_lot::{Mutex, RwLock};

use super::{Detail, Seam, device::Device, real_entry};

pub(super) type AnyFunction = unsafe extern "system" fn();

static SCOPES: RwLock<BTreeMap<usize, Arc<Scope>>> = RwLock::new(BTreeMap::new());

/// An instance or a device.
pub(super) struct Scope {
    pub seam: Seam,
    pub instance: ash::Instance,
    pub device: Option<Device>,
    functions: Mutex<HashMap<&'static str, AnyFunction>>,
    /// The box is the word that the made-up handle points to.
    aliases: Mutex<Vec<(Box<usize>, Alias)>>,
}

/// What a made-up physical device or queue stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Alias {
    pub real: u64,
    pub family: u32,
    pub index: u32,
}

/// # Safety
/// `handle` is a live dispatchable handle.
unsafe fn key(handle: u64) -> usize {
    // SAFETY: the loader's interface with drivers and layers fixes this layout.
    unsafe { *(handle as *const usize) }
}

impl Scope {
    /// # Safety
    /// `instance`, and `device` if any, are alive.
    pub unsafe fn open(seam: Seam, instance: ash::Instance, device: Option<Device>) {
        let handle =
            device.as_ref().map_or(instance.handle().as_raw(), |d| d.ash.handle().as_raw());
        let (functions, aliases) = Default::default();
        let scope = Arc::new(Self { seam, instance, device, functions, aliases });
        // SAFETY: the caller's promise.
        SCOPES.write().insert(unsafe { key(handle) }, scope);
    }

    /// # Safety
    /// `handle` is still alive: once it is destroyed, another thread may be given its key.
    pub unsafe fn close(handle: impl Handle) {
        // SAFETY: the caller's promise.
        SCOPES.write().remove(&unsafe { key(handle.as_raw()) });
    }

    /// # Safety
    /// `handle` is a live dispatchable handle that came from a seam.
    pub unsafe fn of(handle: u64) -> Arc<Self> {
        // SAFETY: the caller's promise.
        SCOPES.read()[&unsafe { key(handle) }].clone()
    }

    /// A handle of its own for `alias`, and the same one each time.
    ///
    /// # Safety
    /// `alias.real` is a live dispatchable handle of this scope.
    pub unsafe fn make_up<H: Handle>(&self, alias: Alias) -> H {
        let mut aliases = self.aliases.lock();
        let at = aliases.iter().position(|(_, known)| *known == alias).unwrap_or_else(|| {
            // SAFETY: the caller's promise.
            aliases.push((Box::new(unsafe { key(alias.real) }), alias));
            aliases.len() - 1
        });
        H::from_raw(&raw const *aliases[at].0 as u64)
    }

    pub fn alias(&self, handle: u64) -> Option<Alias> {
        let aliases = self.aliases.lock();
        aliases.iter().find(|(word, _)| &raw const **word as u64 == handle).map(|(_, alias)| *alias)
    }

    fn load(&self, name: &CStr) -> Option<AnyFunction> {
        // SAFETY: the handles live as long as the scope is in use.
        unsafe {
            match &self.device {
                Some(device) => {
                    self.instance.get_device_proc_addr(device.ash.handle(), name.as_ptr())
                }
                None => real_entry().get_instance_proc_addr(self.instance.handle(), name.as_ptr()),
            }
        }
    }

    fn real(&self, name: &'static str) -> AnyFunction {
        *self.functions.lock().entry(name).or_insert_with(|| {
            let function = self.load(&CString::new(name).unwrap());
            function.expect("a hook is handed out only where the real function exists")
        })
    }

    /// The answer to `vkGet*ProcAddr`.
    fn look_up(&self, name: &CStr) -> Option<AnyFunction> {
        if let Some(stand_in) = super::loss::find(name.to_str().ok()?) {
            return Some(stand_in);
        }
        let real = self.load(name)?;
        let name = name.to_str().ok()?;
        find_hook(name).or_else(|| {
            // The loader would crash on a made-up handle. `ash` names a missing function instead.
            let made_up = match &self.device {
                Some(device) => name.contains("Queue") && device.gpu.families.is_some(),
                None => name.contains("PhysicalDevice") && self.seam.state().made_up_gpus.is_some(),
            };
            (!made_up).then_some(real)
        })
    }
}

/// A call in progress.
pub(super) struct Hooked<F> {
    pub scope: Arc<Scope>,
    /// The function that was wrapped.
    pub real: F,
    /// Present if the call's first handle was made up.
    pub alias: Option<Alias>,
    pub fault: Option<vk::Result>,
    place: Option<usize>,
}

impl<F: Copy> Hooked<F> {
    /// Notes the call, and swaps a made-up `handle` for the real one.
    ///
    /// # Safety
    /// `F` is the type of the function `name`, and `handle` is its first argument.
    pub unsafe fn enter<H: Handle + Copy>(
        name: &'static str,
        fallible: bool,
        handle: &mut H,
    ) -> Self {
        // SAFETY: the caller's promise.
        let scope = unsafe { Scope::of(handle.as_raw()) };
        let alias = scope.alias(handle.as_raw());
        if let Some(alias) = alias {
            *handle = H::from_raw(alias.real);
        }
        let (place, fault) = scope.seam.enter(name, fallible);
        if let (Some(vk::Result::ERROR_DEVICE_LOST), Some(device)) = (fault, &scope.device) {
            device.lose();
        }
        if let Some(device) = scope.device.as_ref().filter(|device| device.is_lost())
            && ["vkDestroy", "vkFree", "vkReset"].iter().any(|verb| name.starts_with(verb))
        {
            device.catch_up();
        }
        // SAFETY: both are function pointers, and the caller vouches for the signature.
        let real = unsafe { std::mem::transmute_copy(&scope.real(name)) };
        Self { scope, real, alias, fault, place }
    }

    pub fn seam(&self) -> &Seam {
        &self.scope.seam
    }

    pub fn device(&self) -> &Device {
        self.scope.device.as_ref().expect("a device-level function")
    }

    pub fn describe(&self, detail: impl FnOnce() -> Detail) {
        self.seam().describe(self.place, detail);
    }
}

/// What a Vulkan function returns.
pub(super) trait Outcome: Sized {
    const FALLIBLE: bool = false;

    fn from_error(_: vk::Result) -> Option<Self> {
        None
    }
}

impl Outcome for () {}
impl Outcome for vk::PFN_vkVoidFunction {}
impl Outcome for vk::Result {
    const FALLIBLE: bool = true;

    fn from_error(error: vk::Result) -> Option<Self> {
        Some(error)
    }
}

/// The types of Vulkan's functions: those in `ash`, and one that it lacks.
pub(super) mod types {
    pub use ash::vk::*;

    #[allow(non_camel_case_types)]
    pub type PFN_vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV =
        unsafe extern "system" fn(PhysicalDevice, *mut u32, *mut std::ffi::c_void) -> Result;
}

/// Defines hooks, and the module's `find`, which looks one up by name.
///
/// Each is named for the type of the function, which its signature is checked against. Every
/// hook is counted, logged and can be failed. `;` forwards the call, and `=> |call| { … }` does
/// something else. An `else { … }` after that runs when the call is failed on request.
macro_rules! hooks {
    ($($pfn:ident($handle:ident: $handle_type:ty $(, $argument:ident: $type:ty)* $(,)?)
        $(-> $outcome:ty)? $(=> |$call:ident| $body:block $(else $failed:block)?)?;)*) => {
        $(
            #[allow(non_snake_case, unused_parens, clippy::unused_unit)]
            unsafe extern "system" fn $pfn(
                mut $handle: $handle_type $(, $argument: $type)*
            ) -> ($($outcome)?) {
                use super::dispatch::{Hooked, Outcome};
                let name = &stringify!($pfn)["PFN_".len()..];
                let fallible = <($($outcome)?) as Outcome>::FALLIBLE;
                // SAFETY: the library calls a hook as it would the Vulkan function, so the
                // arguments are valid as the specification says, and a hook relies on no more.
                unsafe {
                    let call = Hooked::<super::dispatch::types::$pfn>::enter(name, fallible, &mut $handle);
                    if let Some(outcome) = call.fault.and_then(<($($outcome)?)>::from_error) {
                        $($($failed)?)?
                        return outcome;
                    }
                    hooks!(@body call, ($handle $(, $argument)*) $(, $call $body)?)
                }
            }
        )*

        pub(super) fn find(name: &str) -> Option<super::dispatch::AnyFunction> {
            $(if name == &stringify!($pfn)["PFN_".len()..] {
                // SAFETY: whoever asks for a function by name casts it back to its own type.
                return Some(unsafe {
                    std::mem::transmute::<super::dispatch::types::$pfn, super::dispatch::AnyFunction>($pfn)
                });
            })*
            None
        }
    };
    (@body $hooked:ident, $arguments:tt) => { ($hooked.real)$arguments };
    (@body $hooked:ident, $arguments:tt, $call:ident $body:block) => {{
        let $call = $hooked;
        $body
    }};
}

pub(super) fn find_hook(name: &str) -> Option<AnyFunction> {
    use super::{commands, device, instance, memory, objects, physical, queues};
    let modules = [
        lookup::find,
        instance::find,
        physical::find,
        device::find,
        memory::find,
        queues::find,
        commands::find,
        objects::find,
    ];
    modules.iter().find_map(|find| find(name))
}

/// `vkGetInstanceProcAddr` for an instance that exists.
///
/// # Safety
/// As for that function.
pub(super) unsafe fn instance_function(instance: vk::Instance, name: &CStr) -> Option<AnyFunction> {
    // SAFETY: the caller's promise.
    unsafe { Scope::of(instance.as_raw()) }.look_up(name)
}

mod lookup {
    use super::*;

    unsafe extern "system" fn device_function(
        device: vk::Device,
        name: *const c_char,
    ) -> Option<AnyFunction> {
        // SAFETY: called as `vkGetDeviceProcAddr`.
        unsafe { Scope::of(device.as_raw()).look_up(CStr::from_ptr(name)) }
    }

    pub fn find(name: &str) -> Option<AnyFunction> {
        // SAFETY: whoever asks for a function by name casts it back to its own type.
        (name == "vkGetDeviceProcAddr").then(|| unsafe {
            std::mem::transmute::<vk::PFN_vkGetDeviceProcAddr, AnyFunction>(device_function)
        })
    }
}

/// A C array, whose pointer may be null when it is empty.
///
/// # Safety
/// `first` points to `count` items that outlive the result.
pub(super) unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

/// # Safety
/// `first` points to `count` C strings that outlive the result.
pub(super) unsafe fn names<'a>(first: *const *const c_char, count: u32) -> Vec<&'a CStr> {
    // SAFETY: the caller's promise.
    unsafe { array(first, count).iter().map(|&name| CStr::from_ptr(name)).collect() }
}

pub(super) fn strings(names: &[&CStr]) -> Vec<String> {
    names.iter().map(|name| name.to_string_lossy().into_owned()).collect()
}

/// Answers a call that asks first for a count and then for that many items.
///
/// # Safety
/// `count` is valid, and `out` is null or has room for `*count` items.
pub(super) unsafe fn enumerate<T: Copy>(items: &[T], count: *mut u32, out: *mut T) -> vk::Result {
    // SAFETY: the caller's promise.
    unsafe {
        let room = if out.is_null() { items.len() } else { items.len().min(*count as usize) };
        if !out.is_null() {
            out.copy_from_nonoverlapping(items.as_ptr(), room);
        }
        *count = room as u32;
        if room < items.len() { vk::Result::INCOMPLETE } else { vk::Result::SUCCESS }
    }
}

/// The structure of type `T` in the chain that starts at `first`.
///
/// # Safety
/// `first` is null or a valid chain, which outlives the result and may be written to.
pub(super) unsafe fn find_in_chain<'a, T: vk::TaggedStructure>(
    first: *mut std::ffi::c_void,
) -> Option<&'a mut T> {
    let mut link = first.cast::<vk::BaseOutStructure>();
    // SAFETY: the caller's promise, and the tag gives the type.
    unsafe {
        while !link.is_null() && (*link).s_type != T::STRUCTURE_TYPE {
            link = (*link).p_next;
        }
        link.cast::<T>().as_mut()
    }
}

/// `real` without the hidden extensions, and with the added ones.
pub(super) fn edit_extensions(
    mut real: Vec<vk::ExtensionProperties>,
    hidden: &[&CStr],
    added: &[&CStr],
) -> Vec<vk::ExtensionProperties> {
    real.retain(|extension| {
        let name = extension.extension_name_as_c_str().unwrap();
        !hidden.contains(&name) && !added.contains(&name)
    });
    let made_up = |name| vk::ExtensionProperties::default().extension_name(name).unwrap();
    real.extend(added.iter().map(|name| made_up(name).spec_version(1)));
    real
}
