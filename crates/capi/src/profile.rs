//! The profiler.

use std::ffi::{CString, c_char};
use std::{mem::MaybeUninit, sync::OnceLock};

use crate::arguments::{c_string, invalid, required};
use crate::context::Context;
use crate::growing::{Growing, fill};
use crate::status::{Status, answer, call, create, destroy};

/// The times of a context's work. The texts that it gives last until it is destroyed.
#[derive(Debug)]
pub struct Profile {
    profile: vkrun::Profile,
    kernels: Vec<(CString, vkrun::KernelTime)>,
    table: OnceLock<CString>,
    trace: OnceLock<CString>,
}

/// The device's time in all the dispatches of the kernels that have one name.
#[repr(C)]
#[derive(Debug)]
pub struct KernelTime {
    pub struct_size: usize,
    pub name: *const c_char,
    pub count: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
}

// SAFETY: it is `repr(C)`, and holds numbers and a raw pointer.
unsafe impl Growing for KernelTime {}

/// Starts to time every dispatch and copy of the context, those of its graphs included. Each then
/// runs alone. This waits for the work so far.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_start_profile(context: Option<&Context>) -> Status {
    call(|| required(context, "context")?.0.start_profile())
}

/// Waits for the work since the start, and gives its times.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_context_finish_profile(
    context: Option<&Context>,
    out: Option<&mut MaybeUninit<*mut Profile>>,
) -> Status {
    create(out, || {
        let profile = required(context, "context")?.0.finish_profile()?;
        let kernels = profile.kernels().into_iter().map(|it| (c_string(&it.name), it)).collect();
        Ok(Profile { profile, kernels, table: OnceLock::new(), trace: OnceLock::new() })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_profile_destroy(profile: Option<Box<Profile>>) {
    destroy(profile);
}

/// The number of kernels that ran.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_profile_kernel_count(
    profile: Option<&Profile>,
    out: Option<&mut MaybeUninit<usize>>,
) -> Status {
    answer(out, || Ok(required(profile, "profile")?.kernels.len()))
}

/// One of those. The most costly has index 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_profile_kernel(
    profile: Option<&Profile>,
    index: usize,
    out: *mut KernelTime,
) -> Status {
    let describe = || {
        let kernels = &required(profile, "profile")?.kernels;
        let missing = || invalid(format!("there is no kernel {index} among {}", kernels.len()));
        let (name, time) = kernels.get(index).ok_or_else(missing)?;
        let [total_ns, min_ns, max_ns] =
            [time.total, time.min, time.max].map(|it| it.as_nanos() as u64);
        Ok(KernelTime {
            struct_size: size_of::<KernelTime>(),
            name: name.as_ptr(),
            count: time.count.into(),
            total_ns,
            min_ns,
            max_ns,
        })
    };
    // SAFETY: the header's rules.
    unsafe { fill(out, describe) }
}

/// The kernels as a table for people.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_profile_table(
    profile: Option<&Profile>,
    out: Option<&mut MaybeUninit<*const c_char>>,
) -> Status {
    answer(out, || {
        let Profile { profile, table, .. } = required(profile, "profile")?;
        Ok(table.get_or_init(|| c_string(&profile.to_string())).as_ptr())
    })
}

/// All that the host and the device did, in the JSON trace format that ui.perfetto.dev opens.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_profile_trace(
    profile: Option<&Profile>,
    out: Option<&mut MaybeUninit<*const c_char>>,
) -> Status {
    answer(out, || {
        let Profile { profile, trace, .. } = required(profile, "profile")?;
        Ok(trace.get_or_init(|| c_string(&profile.to_trace())).as_ptr())
    })
}
