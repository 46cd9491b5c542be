//! The runtime, its devices, and their adapters.

mod adapter;
mod choices;
mod config;
mod duplicates;
mod enabling;
mod global;
mod instance;
mod instrument;
pub(crate) mod interop;
mod loader;
mod mapping;
mod memory;
mod programs;
mod queues;
mod sanitize;
mod selector;

use std::{fmt, sync::Arc};

pub use adapter::Adapter;
pub use config::RuntimeConfig;
pub(crate) use config::Settings;
pub use global::{init, is_available, runtime};
pub use mapping::DeviceMapping;
pub use memory::MemoryStats;
pub(crate) use programs::{KernelOptions, Program};
pub(crate) use queues::QueueAssignment;
#[cfg(feature = "window")]
pub(crate) use queues::compute_family;
pub use selector::{Select, Selector};

use crate::{
    debug::{LayerPlan, MessageQueue, ValidationModes},
    device::{MemoryInfo, PhysicalDevice, Version},
    error::{Result, ensure, error},
    spirv::instrument::sanitizer::SanitizerModes,
};

/// The Vulkan loader, an instance, and the devices that it found.
///
/// Most programs use the global one, [`runtime()`]. A private one is torn down when its last
/// clone, and everything made from it, has been dropped.
#[derive(Clone)]
pub struct Runtime(Arc<RuntimeInner>);

struct RuntimeInner {
    devices: Vec<DeviceMapping>,
    selector: Arc<dyn Selector + Send + Sync>,
    settings: Arc<Settings>,
    layer: Option<LayerPlan>,
    message_queue: Arc<MessageQueue>,
}

/// What happened while a runtime started, for `doctor`. It is filled in even if the start fails.
#[derive(Default)]
pub(crate) struct StartLog {
    pub attempts: Vec<loader::Attempt>,
    pub loader_cure: &'static str,
    pub loader_version: Option<Version>,
    pub loader_notes: Vec<String>,
}

impl Runtime {
    /// Starts a private runtime.
    ///
    /// # Errors
    ///
    /// If there is no loader or no driver, if a required layer or extension is missing, or if a
    /// `VKRUN_` variable has a bad value.
    pub fn new(config: RuntimeConfig) -> Result<Self> {
        Self::start(config, &mut StartLog::default())
    }

    pub(crate) fn start(config: RuntimeConfig, log: &mut StartLog) -> Result<Self> {
        let config = config.resolve()?;
        log.loader_cure = loader::cure(&config.source);
        let loader = loader::open(&config.source, &mut log.attempts)?;
        let version = *log.loader_version.insert(loader.version()?);
        ensure!(
            version >= Version::new(1, 1),
            Unsupported,
            "the Vulkan loader has version {version}, and vkrun needs 1.1; install a newer one"
        );

        let message_queue = Arc::new(MessageQueue::new(config.sinks.clone()));
        let found = instance::create(&loader, &config, &message_queue)
            .and_then(|(instance, layer)| Ok((mapping::discover(&instance)?, layer)));
        log.loader_notes = message_queue.loader_notes();
        log.loader_notes.iter().for_each(|note| log::debug!("loader: {note}"));
        let (devices, layer) = found?;
        if devices.is_empty() {
            let error = error!(NoDriver, "no Vulkan driver found a device");
            return Err(instance::explain_no_driver(&error, &message_queue));
        }

        let settings = Arc::new(config.settings);
        let runtime = Self(Arc::new(RuntimeInner {
            devices,
            selector: config.selector,
            settings,
            layer,
            message_queue,
        }));
        if config.eager_adapter {
            runtime.default_adapter()?;
        }
        runtime.deliver_messages()?;
        Ok(runtime)
    }

    /// Every device, supported or not. One that several drivers offer is listed once.
    pub fn devices(&self) -> &[DeviceMapping] {
        &self.0.devices
    }

    /// The device that a selector picks, without making its adapter.
    pub fn select(&self, selector: impl Selector) -> Result<&DeviceMapping> {
        self.pick(&selector)
    }

    /// The device that the configured selector picks.
    pub fn default_device(&self) -> Result<&DeviceMapping> {
        self.pick(&*self.0.selector)
    }

    /// The adapter of the device that a selector picks. Every call for one device gives the same
    /// adapter, or a new one once that is lost.
    ///
    /// ```
    /// # fn main() -> vkrun::Result<()> {
    /// use vkrun::{Feature, Select};
    ///
    /// let runtime = vkrun::runtime()?;
    /// let wide = Select::best().filter(|device| device.has(Feature::ShaderInt64));
    /// assert_eq!(runtime.create_adapter(&wide)?, runtime.create_adapter(&wide)?);
    /// # Ok(()) }
    /// ```
    #[doc(alias = "cudaSetDevice")]
    pub fn create_adapter(&self, selector: impl Selector) -> Result<Adapter> {
        self.adapter_of(self.pick(&selector)?)
    }

    /// The adapter of the [default device](Self::default_device).
    pub fn default_adapter(&self) -> Result<Adapter> {
        self.adapter_of(self.default_device()?)
    }

    /// The supported devices that are not software drivers.
    pub fn gpus(&self) -> impl Iterator<Item = &PhysicalDevice> {
        self.gpu_mappings().map(DeviceMapping::physical_device)
    }

    /// Whether [`gpus`](Self::gpus) has any device.
    pub fn has_gpu(&self) -> bool {
        self.gpus().next().is_some()
    }

    /// The names of the [`gpus`](Self::gpus).
    pub fn gpu_names(&self) -> Vec<&str> {
        self.gpus().map(PhysicalDevice::name).collect()
    }

    /// The memory of the [`gpus`](Self::gpus), summed.
    pub fn gpu_memory(&self) -> MemoryInfo {
        MemoryInfo::sum(self.gpu_mappings().map(DeviceMapping::memory))
    }

    /// The modes of the [sanitizer](RuntimeConfig::sanitize) that kernels run under.
    pub fn sanitizer_modes(&self) -> SanitizerModes {
        self.0.settings.sanitize
    }

    /// Whether the validation layer is running.
    pub fn is_validating(&self) -> bool {
        !self.validation_modes().is_empty()
    }

    /// The validation modes that are running, which can be fewer than were asked for.
    pub fn validation_modes(&self) -> ValidationModes {
        self.0.message_queue.modes()
    }

    /// The version of the validation layer, if it is running.
    pub fn layer_version(&self) -> Option<Version> {
        self.0.layer.as_ref().map(|layer| layer.version)
    }

    /// Hands the messages so far to the sinks, as every fallible call on a context does.
    ///
    /// # Errors
    ///
    /// In [strict mode](RuntimeConfig::strict), the first error among them.
    pub fn deliver_messages(&self) -> Result<()> {
        self.0.message_queue.deliver()
    }

    /// Drops the runtime, and fails if some handle keeps its instance alive.
    pub(crate) fn tear_down(self) -> Result<()> {
        let message_queue = Arc::downgrade(&self.0.message_queue);
        drop(self);
        ensure!(
            message_queue.strong_count() == 0,
            Validation,
            "the runtime cannot be torn down: a context, buffer, kernel or graph is still alive"
        );
        Ok(())
    }

    /// Why the configured selector does or does not pick a device.
    pub(crate) fn explain_default(&self, index: usize) -> String {
        self.0.selector.explain(self.devices(), index)
    }

    fn gpu_mappings(&self) -> impl Iterator<Item = &DeviceMapping> {
        self.devices().iter().filter(|mapping| {
            mapping.physical_device().is_gpu() && mapping.physical_device().is_supported()
        })
    }

    fn pick(&self, selector: &dyn Selector) -> Result<&DeviceMapping> {
        let index = selector.select(self.devices())?;
        let mapping = self.devices().get(index).ok_or_else(|| {
            let count = self.devices().len();
            error!(NoDevice, "the selector chose device {index}, but the list has only {count}")
        })?;
        let device = mapping.physical_device();
        match device.unsupported_reason() {
            Some(reason) => Err(error!(Unsupported, "cannot use {}: {reason}", device.name())),
            None => Ok(mapping),
        }
    }

    fn adapter_of(&self, mapping: &DeviceMapping) -> Result<Adapter> {
        let RuntimeInner { settings, layer, message_queue, .. } = &*self.0;
        let adapter = mapping.adapter_or(|physical, offered| {
            let enabled = enabling::enabled(offered, settings, layer.as_ref())?;
            Adapter::new(physical, enabled, settings.clone(), message_queue.clone())
        });
        let delivered = self.deliver_messages();
        adapter.and_then(|adapter| delivered.map(|()| adapter))
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("devices", &self.devices())
            .field("validation", &self.validation_modes())
            .finish()
    }
}
