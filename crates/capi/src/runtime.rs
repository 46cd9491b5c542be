//! The runtime and its messages.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use vkrun::{SanitizerModes, ValidationModes};

use crate::arguments::{c_string, optional_text};
use crate::growing::{Growing, read_or_zeros};
use crate::status::{Status, create, destroy};

/// The Vulkan loader, an instance, and the devices that it found.
#[derive(Debug)]
pub struct Runtime(pub(crate) vkrun::Runtime);

/// How much a message matters.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum Severity {
    /// Output that was asked for, such as a shader's `debugPrintfEXT`.
    Info = 0,
    /// Something that may be a mistake.
    Warning = 1,
    /// A bug in the program.
    Error = 2,
}

/// What the sanitizer, the validation layer or a shader said. It lasts until the callback returns.
#[repr(C)]
#[derive(Debug)]
pub struct Message {
    /// The library's size of this struct. Read no member beyond it.
    pub struct_size: usize,
    pub severity: Severity,
    /// The rule's VUID, or the name of the check.
    pub id: *const c_char,
    /// The finding in one line, or what a shader printed.
    pub summary: *const c_char,
    /// The whole text of the layer or the sanitizer, with the shader's line where that is known.
    pub text: *const c_char,
    /// The kernel that it is about, or "".
    pub kernel: *const c_char,
}

/// Runs at the end of a call into vkrun, on that call's thread, and so perhaps on several threads
/// at once. It must not call vkrun.
pub type MessageCallback = Option<unsafe extern "C" fn(message: &Message, user: *mut c_void)>;

/// How to start a runtime. Every member but the first may be null.
#[repr(C)]
#[derive(Debug)]
pub struct RuntimeConfig {
    pub struct_size: usize,
    /// What the validation layer checks: some of "core,sync,gpu,printf,best". The layer is then
    /// required. Null leaves it to `VKRUN_VALIDATE`.
    pub validation_modes: *const c_char,
    /// It and `user` must stay valid until every handle that came from the runtime is destroyed.
    pub on_message: MessageCallback,
    pub user: *mut c_void,
    /// What the sanitizer checks: some of "memory,race,init,sync,math,loop,nan", or "on" for all
    /// but the last. Null leaves it to `VKRUN_SANITIZE`.
    pub sanitizer_modes: *const c_char,
}

// SAFETY: it is `repr(C)`, and every pointer in it may be null.
unsafe impl Growing for RuntimeConfig {
    const FIRST_SIZE: usize = std::mem::offset_of!(Self, sanitizer_modes);
}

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
        let kernel = message.kernel().unwrap_or("");
        // The layer's text has the shader's line, and the sanitizer's is given it here.
        let text = message.note().map_or_else(|| message.text().into(), |_| message.to_string());
        let texts = [message.id(), message.summary(), &text, kernel].map(c_string);
        let [id, summary, text, kernel] = texts.each_ref().map(|text| text.as_ptr());
        let message =
            Message { struct_size: size_of::<Message>(), severity, id, summary, text, kernel };
        // SAFETY: the caller of `vkrun_runtime_create` keeps the callback and `user` valid.
        unsafe { (self.callback)(&message, self.user) }
    }
}

/// Starts a runtime. `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_runtime_create(
    config: *const RuntimeConfig,
    out: Option<&mut MaybeUninit<*mut Runtime>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        let given = unsafe { read_or_zeros(config, "config")? };
        let mut config = vkrun::RuntimeConfig::new();
        // SAFETY: the header's rules.
        if let Some(modes) = unsafe { optional_text(given.validation_modes, "validation_modes")? } {
            config = config.validation_modes(modes.parse::<ValidationModes>()?);
        }
        // SAFETY: the header's rules.
        if let Some(modes) = unsafe { optional_text(given.sanitizer_modes, "sanitizer_modes")? } {
            config = config.sanitize(modes.parse::<SanitizerModes>()?);
        }
        if let Some(callback) = given.on_message {
            let sink = Sink { callback, user: given.user };
            config = config.on_message(move |message| sink.deliver(message));
        }
        vkrun::Runtime::new(config).map(Runtime)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_runtime_destroy(runtime: Option<Box<Runtime>>) {
    destroy(runtime);
}
