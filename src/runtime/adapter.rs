//! A logical device, with what its contexts share.

use std::{fmt, path::Path, sync::Arc};

use super::{
    MemoryStats, QueueLoan, Settings,
    memory::Memory,
    programs::Programs,
    queues::{QueuePlan, Queues},
};
use crate::{
    debug::{Census, Inbox, ValidationMode, ValidationModes},
    device::{MemoryInfo, PhysicalDevice},
    error::{Result, error},
    message::{Message, MessageKind, Severity},
    raw,
};

/// One logical device, with its queues, memory and caches. Clones are equal and share all that.
///
/// It comes from [`Runtime::create_adapter`](crate::Runtime::create_adapter).
#[derive(Clone)]
pub struct Adapter(pub(crate) Arc<AdapterInner>);

pub(crate) struct AdapterInner {
    pub(super) programs: Programs,
    buffers: Memory,
    queues: Queues,
    device: Arc<raw::Device>,
    settings: Arc<Settings>,
    inbox: Arc<Inbox>,
    census: Option<Census>,
}

impl Adapter {
    /// `enabled` describes the device with just the features and extensions to enable.
    pub(super) fn new(
        physical: &raw::Physical,
        enabled: PhysicalDevice,
        settings: Arc<Settings>,
        inbox: Arc<Inbox>,
    ) -> Result<Self> {
        let name = enabled.name.clone();
        let plan = QueuePlan::new(&enabled.queue_families, settings.queues)
            .ok_or_else(|| error!(Unsupported, "{name} has no compute queue"))?;
        let device = raw::Device::new(physical, enabled, &plan.requests())
            .map_err(|error| error.context(format_args!("cannot open {name}")))?;
        log::debug!("opened {name} with {plan:?}");
        // SAFETY: the device was just made from this plan.
        let queues = unsafe { Queues::new(&device, &plan) };
        Self::on_device(device, queues, settings, inbox)
    }

    pub(super) fn on_device(
        device: Arc<raw::Device>,
        queues: Queues,
        settings: Arc<Settings>,
        inbox: Arc<Inbox>,
    ) -> Result<Self> {
        let exact = inbox.modes().contains(ValidationMode::Gpu);
        let (programs, buffers) = (Programs::default(), Memory::new(&device, &settings, exact)?);
        let census = settings.checks.live_buffers.then(Census::default);
        Ok(Self(Arc::new(AdapterInner {
            census,
            programs,
            buffers,
            queues,
            device,
            settings,
            inbox,
        })))
    }

    /// What the device is, with the features and extensions that are enabled.
    pub fn physical_device(&self) -> &PhysicalDevice {
        self.0.device.info()
    }

    /// The device's memory, with the use at this moment.
    pub fn memory(&self) -> MemoryInfo {
        self.0.device.memory()
    }

    /// The bytes in this adapter's own buffers and images.
    pub fn memory_stats(&self) -> MemoryStats {
        self.0.buffers.stats()
    }

    /// Frees the cached buffers, each once the GPU is done with it, and the kernels that nobody holds.
    pub fn trim(&self) {
        self.0.buffers.trim();
        self.0.programs.trim();
    }

    /// Whether a call has found the device lost. The runtime then makes a new adapter when asked.
    pub fn is_lost(&self) -> bool {
        self.0.device.alive().is_err()
    }

    /// The validation modes that are running; none without the layer.
    pub fn validation_modes(&self) -> ValidationModes {
        self.0.inbox.modes()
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

    pub(crate) fn lend_queue(&self) -> QueueLoan {
        self.0.queues.lend()
    }

    /// A queue that no context computes on, if the device has one to spare.
    pub(crate) fn transfer_queue(&self) -> Option<&Arc<raw::Queue>> {
        self.0.queues.transfer.as_ref()
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.0.inbox
    }

    /// The live buffers, if they are being listed.
    #[inline]
    pub(crate) fn census(&self) -> Option<&Census> {
        self.0.census.as_ref()
    }

    /// Says which buffers keep the adapter alive, now that its runtime lets go of it.
    pub(super) fn report_live_buffers(&self) {
        let Some(listing) = self.census().and_then(Census::listing) else { return };
        let name = self.physical_device().name();
        let text = format!("the runtime lets go of {name}, but buffers are alive on it: {listing}");
        let message =
            Message::new(Severity::Warning, MessageKind::Leak, "vkrun-live-buffers", text);
        self.inbox().post(Message { buffers: listing.names(), ..message });
    }

    /// Runs the user's sinks, so no lock may be held. One atomic load if there is no message.
    #[inline]
    pub(crate) fn deliver_messages(&self) -> Result<()> {
        self.0.inbox.deliver()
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
