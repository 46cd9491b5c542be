//! A logical device, with what its contexts share.

use std::{
    fmt,
    path::Path,
    sync::{Arc, LazyLock},
    thread,
    time::Duration,
};

use super::{
    MemoryStats, QueueAssignment, Settings,
    choices::Choices,
    memory::Memory,
    programs::Programs,
    queues::{QueuePlan, Queues},
};
use crate::{
    debug::{LiveBuffers, MessageQueue, ValidationMode, ValidationModes},
    device::{DeviceKind, MemoryInfo, PhysicalDevice},
    error::{Result, error},
    message::{Message, MessageKind, Severity},
    raw::{
        self,
        fork::{self, ProcessLocal},
    },
    spirv::instrument::sanitizer::SanitizerModes,
};

/// One logical device, with its queues, memory and caches. Clones are equal and share all that.
///
/// It comes from [`Runtime::create_adapter`](crate::Runtime::create_adapter).
#[derive(Clone)]
#[doc(alias("CUcontext", "VkDevice"))]
pub struct Adapter(pub(crate) Arc<ProcessLocal<AdapterInner>>);

pub(crate) struct AdapterInner {
    pub(super) programs: Programs,
    choices: Choices,
    buffers: Memory,
    queues: Queues,
    device: Arc<raw::Device>,
    settings: Arc<Settings>,
    message_queue: Arc<MessageQueue>,
    live_buffers: Option<LiveBuffers>,
}

impl Adapter {
    /// `enabled` describes the device with just the features and extensions to enable.
    pub(super) fn new(
        physical: &raw::Physical,
        enabled: PhysicalDevice,
        settings: Arc<Settings>,
        message_queue: Arc<MessageQueue>,
    ) -> Result<Self> {
        let name = enabled.name.clone();
        let plan = QueuePlan::new(&enabled.queue_families, settings.queues)
            .ok_or_else(|| error!(Unsupported, "{name} has no compute queue"))?;
        let device = raw::Device::new(physical, enabled, &plan.requests())
            .map_err(|error| error.context(format_args!("cannot open {name}")))?;
        log::debug!("opened {name} with {plan:?}");
        // SAFETY: the device was just made from this plan.
        let queues = unsafe { Queues::new(&device, &plan) };
        Self::on_device(device, queues, settings, message_queue)
    }

    pub(super) fn on_device(
        device: Arc<raw::Device>,
        queues: Queues,
        settings: Arc<Settings>,
        message_queue: Arc<MessageQueue>,
    ) -> Result<Self> {
        if let Some(spin) = settings.spin {
            device.spin.get_or_init(|| spin);
        }
        if let Some(interrupt) = settings.interrupt {
            device.interrupt.get_or_init(|| interrupt);
        }
        let exact = message_queue.modes().contains(ValidationMode::Gpu);
        let (programs, buffers) = (Programs::default(), Memory::new(&device, &settings, exact));
        let live_buffers = settings.checks.live_buffers.then(LiveBuffers::default);
        Ok(Self(Arc::new(ProcessLocal::new(AdapterInner {
            live_buffers,
            programs,
            choices: Choices::default(),
            buffers,
            queues,
            device,
            settings,
            message_queue,
        }))))
    }

    /// What the device is, with the features and extensions that are enabled.
    pub fn physical_device(&self) -> &PhysicalDevice {
        self.0.device.info()
    }

    /// The device's memory, with the use at this moment.
    #[doc(alias = "cudaMemGetInfo")]
    pub fn memory(&self) -> MemoryInfo {
        self.0.device.memory()
    }

    /// The bytes in this adapter's own buffers and images.
    pub fn memory_stats(&self) -> MemoryStats {
        self.0.buffers.stats()
    }

    /// Frees the cached buffers, each once the GPU is done with it, the kernels that nobody holds,
    /// and what the contexts keep for reuse. It does not wait for the GPU.
    #[doc(alias = "empty_cache")]
    pub fn trim(&self) {
        if fork::is_child() {
            return;
        }
        self.0.buffers.trim(false);
        self.0.programs.trim();
    }

    pub(crate) fn choices(&self) -> &Choices {
        &self.0.choices
    }

    /// Whether a call has found the device lost. The runtime then makes a new adapter when asked.
    pub fn is_lost(&self) -> bool {
        self.0.device.alive().is_err()
    }

    /// The validation modes that are running; none without the layer.
    pub fn validation_modes(&self) -> ValidationModes {
        self.0.message_queue.modes()
    }

    /// The folder that keeps results between runs, if one is configured.
    pub fn cache_dir(&self) -> Option<&Path> {
        self.0.settings.cache_dir.as_deref()
    }

    pub(crate) fn device(&self) -> &Arc<raw::Device> {
        &self.0.device
    }

    pub(crate) fn buffers(&self) -> &Memory {
        &self.0.buffers
    }

    pub(crate) fn assign_queue(&self) -> QueueAssignment {
        self.0.queues.assign()
    }

    /// A queue that no context computes on, if the device has one to spare.
    pub(crate) fn transfer_queue(&self) -> Option<&Arc<raw::Queue>> {
        self.0.queues.transfer.as_ref()
    }

    /// The modes of the [sanitizer](crate::RuntimeConfig::sanitize) that its kernels run under.
    pub fn sanitizer_modes(&self) -> SanitizerModes {
        self.0.settings.sanitize
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// See [`RuntimeConfig::recording_thread`](crate::RuntimeConfig::recording_thread).
    pub(crate) fn records_on_a_thread(&self) -> bool {
        static HAS_SPARE_CORES: LazyLock<bool> =
            LazyLock::new(|| thread::available_parallelism().is_ok_and(|cores| cores.get() >= 4));
        let Settings { recording_thread, spin, .. } = *self.settings();
        let is_gpu = self.physical_device().kind() != DeviceKind::Cpu;
        let by_default = || is_gpu && spin != Some(Duration::ZERO) && *HAS_SPARE_CORES;
        // The layer's findings are tied to a line through the thread that makes the call.
        self.validation_modes().is_empty() && recording_thread.unwrap_or_else(by_default)
    }

    pub(crate) fn message_queue(&self) -> &MessageQueue {
        &self.0.message_queue
    }

    /// The live buffers, if they are being listed.
    #[inline]
    pub(crate) fn live_buffers(&self) -> Option<&LiveBuffers> {
        self.0.live_buffers.as_ref()
    }

    /// Warns of the buffers that keep the adapter alive when its runtime drops it.
    pub(super) fn report_live_buffers(&self) {
        let Some(summary) = self.live_buffers().and_then(LiveBuffers::summary) else { return };
        let name = self.physical_device().name();
        let text = format!("the runtime lets go of {name}, but buffers are alive on it: {summary}");
        let message =
            Message::new(Severity::Warning, MessageKind::Leak, "vkrun-live-buffers", text);
        self.message_queue().push(Message { buffers: summary.names(), ..message });
    }

    /// Runs the user's sinks, so the caller must hold no lock. If there is no message, it costs one
    /// atomic load.
    #[inline]
    pub(crate) fn deliver_messages(&self) -> Result<()> {
        self.0.message_queue.deliver()
    }
}

impl PartialEq for Adapter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Adapter {}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Adapter").field(&self.physical_device().name()).finish()
    }
}
