//! The runtime, its messages and its devices.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use vkrun::{DeviceMapping, MemoryInfo, Result, RuntimeConfig, Select, Validation};

use crate::arguments::{c_string, invalid, optional_text, required};
use crate::status::{Status, answer, create, destroy};

/// The Vulkan loader, an instance, and the devices that it found.
#[derive(Debug)]
pub struct Runtime(pub(crate) vkrun::Runtime);

#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum Severity {
    Info = 0,
    Warning = 1,
    Error = 2,
}

/// What the validation layer or a shader said. Its texts last until the callback returns.
#[repr(C)]
#[derive(Debug)]
pub struct Message {
    pub severity: Severity,
    pub id: *const c_char,
    pub text: *const c_char,
    /// The kernel that it is about, or "".
    pub kernel: *const c_char,
}

/// Runs at the end of a call into vkrun, on that call's thread, with none of vkrun's locks held.
pub type MessageCallback = Option<unsafe extern "C" fn(message: &Message, user: *mut c_void)>;

struct Sink {
    callback: unsafe extern "C" fn(&Message, *mut c_void),
    user: *mut c_void,
}

// SAFETY: the header says that the callback runs on whichever thread calls vkrun.
unsafe impl Send for Sink {}
// SAFETY: as above.
unsafe impl Sync for Sink {}

impl Sink {
    fn deliver(&self, message: &vkrun::Message) {
        let severity = match message.severity() {
            vkrun::Severity::Error => Severity::Error,
            vkrun::Severity::Warning => Severity::Warning,
            _ => Severity::Info,
        };
        let texts = [message.id(), message.text(), message.kernel().unwrap_or("")].map(c_string);
        let [id, text, kernel] = texts.each_ref().map(|text| text.as_ptr());
        // SAFETY: the caller of `vkrun_runtime_create` keeps the callback and `user` valid.
        unsafe { (self.callback)(&Message { severity, id, text, kernel }, self.user) }
    }
}

/// Starts a runtime. With `validate`, the validation layer is required; without, `VKRUN_VALIDATE`
/// decides.
///
/// `on_message` and `user` may be null. They must stay valid until every handle that came from
/// this runtime is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_runtime_create(
    validate: bool,
    on_message: MessageCallback,
    user: *mut c_void,
    out: Option<&mut MaybeUninit<*mut Runtime>>,
) -> Status {
    create(out, || {
        let mut config = RuntimeConfig::new();
        if validate {
            config = config.validation(Validation::Required);
        }
        if let Some(callback) = on_message {
            let sink = Sink { callback, user };
            config = config.on_message(move |message| sink.deliver(message));
        }
        vkrun::Runtime::new(config).map(Runtime)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_runtime_destroy(runtime: Option<Box<Runtime>>) {
    destroy(runtime);
}

#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum DeviceKind {
    Other = 0,
    Discrete = 1,
    Integrated = 2,
    Virtual = 3,
    Cpu = 4,
}

#[repr(C)]
#[derive(Debug)]
pub struct DeviceInfo {
    pub name: [c_char; 256],
    pub uuid: [u8; 16],
    pub kind: DeviceKind,
    /// Whether vkrun can run on it.
    pub is_supported: bool,
}

/// Memory, in bytes.
#[repr(C)]
#[derive(Debug)]
pub struct Memory {
    pub total: u64,
    /// 0 unless `used_is_known`.
    pub used: u64,
    /// The part of `total` that is shared with the host.
    pub unified: u64,
    pub used_is_known: bool,
}

impl From<MemoryInfo> for Memory {
    fn from(memory: MemoryInfo) -> Self {
        let (total, used, unified) = (memory.total(), memory.used(), memory.unified());
        Self { total, used: used.unwrap_or(0), unified, used_is_known: used.is_some() }
    }
}

pub(crate) fn device(runtime: Option<&Runtime>, index: usize) -> Result<&DeviceMapping> {
    let devices = required(runtime, "runtime")?.0.devices();
    let count = devices.len();
    devices.get(index).ok_or_else(|| invalid(format!("there is no device {index} among {count}")))
}

/// The number of devices, supported or not.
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

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_device_info(
    runtime: Option<&Runtime>,
    index: usize,
    out: Option<&mut MaybeUninit<DeviceInfo>>,
) -> Status {
    answer(out, || {
        let device = device(runtime, index)?.physical_device();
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
        let uuid = *device.uuid().as_bytes();
        Ok(DeviceInfo { name, uuid, kind, is_supported: device.is_supported() })
    })
}

/// One device's memory, with the use at this moment.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_device_memory(
    runtime: Option<&Runtime>,
    index: usize,
    out: Option<&mut MaybeUninit<Memory>>,
) -> Status {
    answer(out, || Ok(device(runtime, index)?.memory().into()))
}

/// The memory of all devices that are not software drivers, summed.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_gpu_memory(
    runtime: Option<&Runtime>,
    out: Option<&mut MaybeUninit<Memory>>,
) -> Status {
    answer(out, || Ok(required(runtime, "runtime")?.0.gpu_memory().into()))
}
