//! The entry, the instance and its debug callbacks.
//!
//! The functions of an entry take no handle, so each seam gets copies of its own: those of a slot.

use std::{
    ffi::{CStr, c_char, c_void},
    mem::transmute,
    sync::{Arc, LazyLock, Weak},
};

use ash::vk;
use parking_lot::Mutex;

use super::{
    Detail, Seam, Shared,
    dispatch::{self, Alias, AnyFunction, Scope, edit_extensions, enumerate, names, strings},
};

/// The machine's own loader, or the one that `VKRUN_LOADER` names.
pub fn real_entry() -> &'static ash::Entry {
    static ENTRY: LazyLock<ash::Entry> = LazyLock::new(|| {
        // SAFETY: a Vulkan loader's initialisers are sound, and this one is never unloaded.
        let entry = unsafe {
            std::env::var_os("VKRUN_LOADER")
                .map_or_else(|| ash::Entry::load(), |path| ash::Entry::load_from(path))
        };
        entry.expect("these tests need a Vulkan loader; scripts/test installs one")
    });
    &ENTRY
}

macro_rules! slots {
    ($($row:literal)*) => { [$(slots!(@row $row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    (@row $row:literal: $($column:literal)*) => { [$(instance_function::<{ $row * 16 + $column }>),*] };
}

/// Enough for one test on each core of a large machine.
const SLOT_FUNCTIONS: [[vk::PFN_vkGetInstanceProcAddr; 16]; 16] =
    slots!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
static SLOTS: Mutex<[Weak<Shared>; 256]> = Mutex::new([const { Weak::new() }; 256]);

pub(super) fn entry(seam: &Seam) -> ash::Entry {
    let mut slots = SLOTS.lock();
    let own = slots.iter().position(|slot| slot.as_ptr() == Arc::as_ptr(&seam.0));
    let free = || slots.iter().position(|slot| slot.strong_count() == 0);
    let slot = own.or_else(free).expect("too many seams at once; pass --test-threads");
    slots[slot] = Arc::downgrade(&seam.0);
    let get_instance_proc_addr = SLOT_FUNCTIONS.as_flattened()[slot];
    // SAFETY: it behaves as `vkGetInstanceProcAddr` does.
    unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }) }
}

/// Runs an entry-level call on the slot's seam, unless it is to fail.
fn enter(
    slot: usize,
    name: &'static str,
    call: &dyn Fn(&Seam, Option<usize>) -> ash::prelude::VkResult<vk::Result>,
) -> vk::Result {
    let seam = Seam(SLOTS.lock()[slot].upgrade().expect("the seam was dropped before its entry"));
    let (place, fault) = seam.enter(name, true);
    fault.unwrap_or_else(|| call(&seam, place).unwrap_or_else(|error| error))
}

/// The functions that [`instance_function`] gives out, which `find` cannot.
pub(super) const ENTRY_FUNCTIONS: [&str; 4] = [
    "vkCreateInstance",
    "vkEnumerateInstanceExtensionProperties",
    "vkEnumerateInstanceLayerProperties",
    "vkEnumerateInstanceVersion",
];

unsafe extern "system" fn instance_function<const SLOT: usize>(
    instance: vk::Instance,
    name: *const c_char,
) -> Option<AnyFunction> {
    unsafe extern "system" fn create<const SLOT: usize>(
        info: *const vk::InstanceCreateInfo,
        _: *const vk::AllocationCallbacks,
        out: *mut vk::Instance,
    ) -> vk::Result {
        // SAFETY: called as `vkCreateInstance`.
        unsafe { create_instance(SLOT, &*info, out) }
    }
    unsafe extern "system" fn extensions<const SLOT: usize>(
        layer: *const c_char,
        count: *mut u32,
        out: *mut vk::ExtensionProperties,
    ) -> vk::Result {
        // SAFETY: called as `vkEnumerateInstanceExtensionProperties`.
        unsafe { list_extensions(SLOT, layer, count, out) }
    }
    unsafe extern "system" fn layers<const SLOT: usize>(
        count: *mut u32,
        out: *mut vk::LayerProperties,
    ) -> vk::Result {
        // SAFETY: called as `vkEnumerateInstanceLayerProperties`.
        unsafe { list_layers(SLOT, count, out) }
    }
    unsafe extern "system" fn version<const SLOT: usize>(out: *mut u32) -> vk::Result {
        // SAFETY: called as `vkEnumerateInstanceVersion`.
        unsafe { instance_version(SLOT, out) }
    }

    let own = [
        create::<SLOT> as *const (),
        extensions::<SLOT> as *const (),
        layers::<SLOT> as *const (),
        version::<SLOT> as *const (),
    ];
    // SAFETY: called as `vkGetInstanceProcAddr`.
    unsafe { look_up(own, instance, CStr::from_ptr(name)) }
}

/// `own` holds a slot's [`ENTRY_FUNCTIONS`].
unsafe fn look_up(own: [*const (); 4], instance: vk::Instance, name: &CStr) -> Option<AnyFunction> {
    // SAFETY: the pointers are functions, and `instance` is null or alive.
    unsafe {
        match ENTRY_FUNCTIONS.iter().position(|known| known.as_bytes() == name.to_bytes()) {
            Some(at) => Some(transmute::<*const (), AnyFunction>(own[at])),
            None if instance == vk::Instance::null() => None,
            None => dispatch::instance_function(instance, name),
        }
    }
}

unsafe fn create_instance(
    slot: usize,
    info: &vk::InstanceCreateInfo,
    out: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the arguments are those of `vkCreateInstance`.
    enter(slot, "vkCreateInstance", &|seam, place| unsafe {
        let layers = names(info.pp_enabled_layer_names, info.enabled_layer_count);
        let extensions = names(info.pp_enabled_extension_names, info.enabled_extension_count);
        seam.describe(place, || Detail::Instance {
            flags: info.flags,
            layers: strings(&layers),
            extensions: strings(&extensions),
        });
        let hidden = seam.state().hidden.clone();
        let added = seam.state().added_extensions.clone();
        if layers.iter().any(|name| hidden.contains(name)) {
            return Err(vk::Result::ERROR_LAYER_NOT_PRESENT);
        }
        if extensions.iter().any(|name| hidden.contains(name)) {
            return Err(vk::Result::ERROR_EXTENSION_NOT_PRESENT);
        }
        let real: Vec<_> = extensions
            .iter()
            .filter(|name| !added.contains(name))
            .map(|name| name.as_ptr())
            .collect();
        let mut info = info.enabled_extension_names(&real);
        if added.contains(&ash::khr::portability_enumeration::NAME) {
            info.flags &= !vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
        }
        let instance = real_entry().create_instance(&info, None)?;
        *out = instance.handle();
        Scope::open(seam.clone(), instance, None);
        seam.track("Instance", 1);
        Ok(vk::Result::SUCCESS)
    })
}

unsafe fn list_extensions(
    slot: usize,
    layer: *const c_char,
    count: *mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    // SAFETY: the arguments are those of `vkEnumerateInstanceExtensionProperties`.
    enter(slot, "vkEnumerateInstanceExtensionProperties", &|seam, _| unsafe {
        let layer = (!layer.is_null()).then(|| CStr::from_ptr(layer));
        let real = real_entry().enumerate_instance_extension_properties(layer)?;
        let state = seam.state();
        if layer.is_some_and(|layer| state.hidden.contains(&layer)) {
            return Err(vk::Result::ERROR_LAYER_NOT_PRESENT);
        }
        let added = if layer.is_none() { &state.added_extensions[..] } else { &[] };
        Ok(enumerate(&edit_extensions(real, &state.hidden, added), count, out))
    })
}

unsafe fn list_layers(slot: usize, count: *mut u32, out: *mut vk::LayerProperties) -> vk::Result {
    // SAFETY: the arguments are those of `vkEnumerateInstanceLayerProperties`.
    enter(slot, "vkEnumerateInstanceLayerProperties", &|seam, _| unsafe {
        let mut layers = real_entry().enumerate_instance_layer_properties()?;
        layers.retain(|layer| !seam.state().hidden.contains(&layer.layer_name_as_c_str().unwrap()));
        Ok(enumerate(&layers, count, out))
    })
}

unsafe fn instance_version(slot: usize, out: *mut u32) -> vk::Result {
    // SAFETY: the argument is that of `vkEnumerateInstanceVersion`.
    enter(slot, "vkEnumerateInstanceVersion", &|_, _| unsafe {
        *out = real_entry().try_enumerate_instance_version()?.unwrap_or(vk::API_VERSION_1_0);
        Ok(vk::Result::SUCCESS)
    })
}

/// A debug callback of the library's, with its user data, for a test to call as a layer would.
#[derive(Clone, Copy)]
pub enum Callback {
    Utils(vk::PFN_vkDebugUtilsMessengerCallbackEXT, *mut c_void),
    Report(vk::PFN_vkDebugReportCallbackEXT, *mut c_void),
}

// SAFETY: Vulkan may call a debug callback on any thread.
unsafe impl Send for Callback {}

hooks! {
    PFN_vkDestroyInstance(instance: vk::Instance, host: *const vk::AllocationCallbacks) => |call| {
        Scope::close(instance);
        call.seam().track("Instance", -1);
        (call.real)(instance, host)
    };

    PFN_vkEnumeratePhysicalDevices(instance: vk::Instance, count: *mut u32, out: *mut vk::PhysicalDevice)
    -> vk::Result => |call| {
        let Some(gpus) = call.seam().state().made_up_gpus.as_ref().map(Vec::len) else {
            return (call.real)(instance, count, out);
        };
        let instance = &call.scope.instance;
        let is_software = |device: &vk::PhysicalDevice| {
            instance.get_physical_device_properties(*device).device_type == vk::PhysicalDeviceType::CPU
        };
        let real = instance.enumerate_physical_devices().unwrap_or_default();
        let Some(real) = real.into_iter().min_by_key(is_software).map(vk::Handle::as_raw) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let made_up = |index| call.scope.make_up(Alias { real, family: 0, index });
        enumerate(&(0..gpus as u32).map(made_up).collect::<Vec<_>>(), count, out)
    };

    PFN_vkCreateDebugUtilsMessengerEXT(
        instance: vk::Instance, info: *const vk::DebugUtilsMessengerCreateInfoEXT,
        host: *const vk::AllocationCallbacks, out: *mut vk::DebugUtilsMessengerEXT,
    ) -> vk::Result => |call| {
        call.seam().state().callbacks.push(Callback::Utils((*info).pfn_user_callback, (*info).p_user_data));
        call.created("DebugUtilsMessenger", (call.real)(instance, info, host, out))
    };
    PFN_vkDestroyDebugUtilsMessengerEXT(
        instance: vk::Instance, messenger: vk::DebugUtilsMessengerEXT, host: *const vk::AllocationCallbacks,
    ) => |call| {
        call.destroyed("DebugUtilsMessenger", messenger);
        (call.real)(instance, messenger, host)
    };

    PFN_vkCreateDebugReportCallbackEXT(
        instance: vk::Instance, info: *const vk::DebugReportCallbackCreateInfoEXT,
        host: *const vk::AllocationCallbacks, out: *mut vk::DebugReportCallbackEXT,
    ) -> vk::Result => |call| {
        call.seam().state().callbacks.push(Callback::Report((*info).pfn_callback, (*info).p_user_data));
        call.created("DebugReportCallback", (call.real)(instance, info, host, out))
    };
    PFN_vkDestroyDebugReportCallbackEXT(
        instance: vk::Instance, callback: vk::DebugReportCallbackEXT, host: *const vk::AllocationCallbacks,
    ) => |call| {
        call.destroyed("DebugReportCallback", callback);
        (call.real)(instance, callback, host)
    };
}
