//! Devices, which C knows by their index.

use std::{ffi::c_char, mem::MaybeUninit};

use vkrun::{DeviceMapping, Result, Select};

use crate::arguments::{invalid, optional_text, required};
use crate::growing::{Growing, fill};
use crate::runtime::Runtime;
use crate::status::{Status, answer};

/// What sort of hardware a device is.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum DeviceKind {
    Other = 0,
    Discrete = 1,
    Integrated = 2,
    Virtual = 3,
    Cpu = 4,
}

/// What does not change about a device.
#[repr(C)]
#[derive(Debug)]
pub struct DeviceInfo {
    pub struct_size: usize,
    pub name: [c_char; 256],
    pub uuid: [u8; 16],
    pub kind: DeviceKind,
    /// Whether vkrun can run on it.
    pub is_supported: bool,
}

// SAFETY: it is `repr(C)`, and 0 is a `DeviceKind`.
unsafe impl Growing for DeviceInfo {}

/// A device's memory, and its use by all programs.
#[repr(C)]
#[derive(Debug)]
pub struct MemoryInfo {
    pub struct_size: usize,
    pub total_bytes: u64,
    /// 0 unless `is_use_known`.
    pub used_bytes: u64,
    /// The part of the total that is shared with the host.
    pub unified_bytes: u64,
    pub is_use_known: bool,
}

// SAFETY: it is `repr(C)`, and holds numbers and a `bool`.
unsafe impl Growing for MemoryInfo {}

impl From<vkrun::MemoryInfo> for MemoryInfo {
    fn from(memory: vkrun::MemoryInfo) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            total_bytes: memory.total_bytes(),
            used_bytes: memory.used_bytes().unwrap_or(0),
            unified_bytes: memory.unified_bytes(),
            is_use_known: memory.used_bytes().is_some(),
        }
    }
}

impl From<&vkrun::PhysicalDevice> for DeviceInfo {
    fn from(device: &vkrun::PhysicalDevice) -> Self {
        let mut name = [0; 256];
        let fitting = &device.name()[..device.name().floor_char_boundary(name.len() - 1)];
        name.iter_mut().zip(fitting.bytes()).for_each(|(to, byte)| *to = byte as c_char);
        let kind = match device.kind() {
            vkrun::DeviceKind::Discrete => DeviceKind::Discrete,
            vkrun::DeviceKind::Integrated => DeviceKind::Integrated,
            vkrun::DeviceKind::Virtual => DeviceKind::Virtual,
            vkrun::DeviceKind::Cpu => DeviceKind::Cpu,
            _ => DeviceKind::Other,
        };
        let (uuid, is_supported) = (*device.uuid().as_bytes(), device.is_supported());
        Self { struct_size: size_of::<Self>(), name, uuid, kind, is_supported }
    }
}

pub(crate) fn mapping(runtime: Option<&Runtime>, device: usize) -> Result<&DeviceMapping> {
    let devices = required(runtime, "runtime")?.0.devices();
    let count = devices.len();
    devices.get(device).ok_or_else(|| invalid(format!("there is no device {device} among {count}")))
}

/// The number of devices, supported or not. Each is known by its index, from 0.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_device_count(
    runtime: Option<&Runtime>,
    out: Option<&mut MaybeUninit<usize>>,
) -> Status {
    answer(out, || Ok(required(runtime, "runtime")?.0.devices().len()))
}

/// The index of the device that a selector picks: "best", "gpu:1", "name:nvidia|amd" and so on.
/// A null `selector` stands for `VKRUN_DEVICE`, or else "best".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_device_select(
    runtime: Option<&Runtime>,
    selector: *const c_char,
    out: Option<&mut MaybeUninit<usize>>,
) -> Status {
    answer(out, || {
        let Runtime(runtime) = required(runtime, "runtime")?;
        // SAFETY: the header's rules.
        let mapping = match unsafe { optional_text(selector, "selector")? } {
            Some(selector) => runtime.select(selector.parse::<Select>()?)?,
            None => runtime.default_device()?,
        };
        Ok(mapping.physical_device().index())
    })
}

/// Describes the device of that index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_device_info(
    runtime: Option<&Runtime>,
    device: usize,
    out: *mut DeviceInfo,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { fill(out, || Ok(mapping(runtime, device)?.physical_device().into())) }
}

/// One device's memory, with the use at this moment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_device_memory(
    runtime: Option<&Runtime>,
    device: usize,
    out: *mut MemoryInfo,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { fill(out, || Ok(mapping(runtime, device)?.memory().into())) }
}

/// The memory of all devices that are not software drivers, summed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_runtime_gpu_memory(
    runtime: Option<&Runtime>,
    out: *mut MemoryInfo,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { fill(out, || Ok(required(runtime, "runtime")?.0.gpu_memory().into())) }
}
