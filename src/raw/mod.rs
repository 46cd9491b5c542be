//! Thin owners of Vulkan objects, one a file. Every call into `ash` is here.

mod allocator;
mod buffer;
mod buffer_view;
mod command;
mod command_pool;
mod descriptors;
mod device;
mod dispatch_list;
mod encoder;
mod executable;
#[cfg(target_os = "linux")]
mod exit;
mod fault;
mod feature_table;
mod features;
pub(crate) mod fork;
mod image;
mod instance;
pub(crate) mod interop;
mod labels;
mod layout;
mod loader;
mod matrices;
mod messenger;
mod physical_device;
mod pipeline;
mod pipeline_cache;
mod query_pool;
mod queue;
mod quota;
mod recorder;
mod recording_thread;
mod registry;
mod resource;
mod sampler;
mod status;
mod submissions;
mod timeline;
#[cfg(feature = "window")]
pub(crate) mod window;

use std::ffi::{CString, c_char};

use parking_lot::{Mutex, MutexGuard};

pub(crate) use allocator::Allocator;
pub(crate) use buffer::Buffer;
pub(crate) use buffer_view::BufferView;
pub(crate) use command::{Action, DispatchCall, Operand};
pub(crate) use device::Device;
pub(crate) use encoder::{Barrier, Encoder};
pub use executable::Statistic;
pub(crate) use features::{can_enable, feature_extensions, needs_enabling};
pub(crate) use image::Image;
pub(crate) use instance::{Instance, InstancePlan, LayerSetting, LayerSetup, ValidationFeature};
pub(crate) use loader::{Layer, Loader};
pub(crate) use messenger::{Listener, ObjectKind, Report};
pub(crate) use physical_device::Physical;
pub(crate) use pipeline::{Pipeline, PipelineOptions, PipelineSource};
pub(crate) use pipeline_cache::PipelineCache;
pub(crate) use query_pool::{Query, QueryPool};
pub(crate) use queue::Queue;
pub(crate) use recorder::Recorder;
pub(crate) use recording_thread::RecordingThread;
pub(crate) use registry::Registry;
pub(crate) use resource::{Kind, Resource};
pub(crate) use sampler::Sampler;
pub(crate) use submissions::Submissions;
pub(crate) use timeline::{Point, Timeline};

/// Serialises the making and destroying of instances and devices in this process. Loaders and
/// drivers load libraries and set up globals there, and crash when two threads do.
fn lock_lifecycle() -> MutexGuard<'static, ()> {
    static LIFECYCLE: Mutex<()> = Mutex::new(());
    LIFECYCLE.lock()
}

/// The text in one of Vulkan's fixed arrays, which need not be terminated or UTF-8.
fn text(array: &[c_char]) -> String {
    let bytes: &[u8] = bytemuck::cast_slice(array);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Converts text to a C string, dropping any NUL characters in it.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// A list of names as Vulkan takes it.
struct CStringList {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl CStringList {
    fn new(names: &[String]) -> Self {
        let owners: Vec<CString> = names.iter().map(|name| c_string(name)).collect();
        Self { pointers: owners.iter().map(|name| name.as_ptr()).collect(), _owners: owners }
    }
}
