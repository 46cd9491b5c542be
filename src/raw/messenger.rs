//! The debug callback, through `VK_EXT_debug_utils` or `VK_EXT_debug_report`.

use std::{
    ffi::{CStr, c_char, c_void},
    panic::{AssertUnwindSafe, catch_unwind},
    slice,
    sync::Arc,
};

use ash::{ext, vk};

use super::status;
use crate::{error::Result, message::Severity};

/// The sorts of object that tie a report to the user's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Pipeline,
    Resource,
    Other,
}

/// An object that a report is about.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub kind: ObjectKind,
    /// Empty if it has none.
    pub name: String,
}

/// What a layer, the loader or a driver said, copied out of the callback.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub severity: Severity,
    pub is_performance: bool,
    pub id: String,
    pub text: String,
    pub objects: Vec<Object>,
}

/// Takes reports on any thread, inside a Vulkan call. It must make no such call itself.
pub(crate) trait Listener: Send + Sync {
    fn on_report(&self, report: Report);
}

/// A listener at a fixed address, for Vulkan's user-data pointer.
pub(super) struct Callback {
    listener: Arc<Arc<dyn Listener>>,
    wants_info: bool,
}

/// A registered [`Callback`].
pub(super) enum Messenger {
    Utils(ext::debug_utils::Instance, vk::DebugUtilsMessengerEXT),
    Report(ext::debug_report::Instance, vk::DebugReportCallbackEXT),
}

impl Callback {
    pub(super) fn new(listener: Arc<dyn Listener>, wants_info: bool) -> Self {
        Self { listener: Arc::new(listener), wants_info }
    }

    fn user_data(&self) -> *mut c_void {
        Arc::as_ptr(&self.listener).cast_mut().cast()
    }

    pub(super) fn utils_info(&self) -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
        use vk::{
            DebugUtilsMessageSeverityFlagsEXT as Level, DebugUtilsMessageTypeFlagsEXT as Type,
        };
        let info = if self.wants_info { Level::INFO } else { Level::empty() };
        vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Level::ERROR | Level::WARNING | info)
            .message_type(Type::GENERAL | Type::VALIDATION | Type::PERFORMANCE)
            .pfn_user_callback(Some(on_utils_message))
            .user_data(self.user_data())
    }

    pub(super) fn report_info(&self) -> vk::DebugReportCallbackCreateInfoEXT<'static> {
        use vk::DebugReportFlagsEXT as Level;
        let info = if self.wants_info { Level::INFORMATION } else { Level::empty() };
        vk::DebugReportCallbackCreateInfoEXT::default()
            .flags(Level::ERROR | Level::WARNING | Level::PERFORMANCE_WARNING | info)
            .pfn_callback(Some(on_report))
            .user_data(self.user_data())
    }
}

// `ash` marks `VK_EXT_debug_report` as deprecated, yet some Android versions have nothing else.
#[allow(deprecated)]
impl Messenger {
    /// # Safety
    ///
    /// The instance must have `VK_EXT_debug_utils` if `utils`, and else `VK_EXT_debug_report`.
    /// The callback must outlive the messenger.
    pub(super) unsafe fn new(
        entry: &ash::Entry,
        instance: &ash::Instance,
        callback: &Callback,
        utils: bool,
    ) -> Result<Self> {
        if utils {
            let api = ext::debug_utils::Instance::new(entry, instance);
            // SAFETY: the caller's promise.
            let handle = unsafe { api.create_debug_utils_messenger(&callback.utils_info(), None) };
            Ok(Self::Utils(api, status::check("vkCreateDebugUtilsMessengerEXT", handle)?))
        } else {
            let api = ext::debug_report::Instance::new(entry, instance);
            // SAFETY: the caller's promise.
            let handle = unsafe { api.create_debug_report_callback(&callback.report_info(), None) };
            Ok(Self::Report(api, status::check("vkCreateDebugReportCallbackEXT", handle)?))
        }
    }

    /// # Safety
    ///
    /// The instance must be alive, with no call on it in progress.
    pub(super) unsafe fn destroy(self) {
        // SAFETY: the caller's promise; `self` owns the handle.
        unsafe {
            match self {
                Self::Utils(api, handle) => api.destroy_debug_utils_messenger(handle, None),
                Self::Report(api, handle) => api.destroy_debug_report_callback(handle, None),
            }
        }
    }
}

unsafe extern "system" fn on_utils_message(
    level: vk::DebugUtilsMessageSeverityFlagsEXT,
    types: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    user_data: *mut c_void,
) -> vk::Bool32 {
    use vk::DebugUtilsMessageSeverityFlagsEXT as Level;
    // SAFETY: Vulkan passes pointers that are null or valid during the call, and our user data.
    unsafe {
        let Some(data) = data.as_ref() else { return vk::FALSE };
        let objects = match data.p_objects.is_null() {
            true => &[],
            false => slice::from_raw_parts(data.p_objects, data.object_count as usize),
        };
        let object = |info: &vk::DebugUtilsObjectNameInfoEXT<'_>| Object {
            kind: object_kind(info.object_type),
            name: lossy(info.p_object_name),
        };
        let report = Report {
            severity: severity(level.contains(Level::ERROR), level.contains(Level::WARNING)),
            is_performance: types.contains(vk::DebugUtilsMessageTypeFlagsEXT::PERFORMANCE),
            id: lossy(data.p_message_id_name),
            text: lossy(data.p_message),
            objects: objects.iter().map(object).collect(),
        };
        forward(user_data, report)
    }
}

unsafe extern "system" fn on_report(
    level: vk::DebugReportFlagsEXT,
    object_type: vk::DebugReportObjectTypeEXT,
    _handle: u64,
    _location: usize,
    _code: i32,
    prefix: *const c_char,
    text: *const c_char,
    user_data: *mut c_void,
) -> vk::Bool32 {
    use vk::DebugReportFlagsEXT as Level;
    let is_performance = level.contains(Level::PERFORMANCE_WARNING);
    // The two enums agree on the types of Vulkan 1.0.
    let kind = object_kind(vk::ObjectType::from_raw(object_type.as_raw()));
    // SAFETY: Vulkan passes pointers that are null or valid during the call, and our user data.
    unsafe {
        let report = Report {
            severity: severity(
                level.contains(Level::ERROR),
                is_performance || level.contains(Level::WARNING),
            ),
            is_performance,
            id: lossy(prefix),
            text: lossy(text),
            objects: vec![Object { kind, name: String::new() }],
        };
        forward(user_data, report)
    }
}

/// # Safety
///
/// `user_data` must come from a live [`Callback`].
unsafe fn forward(user_data: *mut c_void, report: Report) -> vk::Bool32 {
    // SAFETY: the caller's promise.
    let listener = unsafe { &*user_data.cast::<Arc<dyn Listener>>() };
    // A panic that reached the driver's frames would abort the process.
    let _ = catch_unwind(AssertUnwindSafe(|| listener.on_report(report)));
    vk::FALSE
}

/// # Safety
///
/// `text` must be null or terminated.
unsafe fn lossy(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

fn severity(is_error: bool, is_warning: bool) -> Severity {
    match (is_error, is_warning) {
        (true, _) => Severity::Error,
        (false, true) => Severity::Warning,
        (false, false) => Severity::Info,
    }
}

fn object_kind(ty: vk::ObjectType) -> ObjectKind {
    match ty {
        vk::ObjectType::PIPELINE => ObjectKind::Pipeline,
        vk::ObjectType::BUFFER | vk::ObjectType::IMAGE => ObjectKind::Resource,
        _ => ObjectKind::Other,
    }
}
