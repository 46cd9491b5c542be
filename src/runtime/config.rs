//! The choices that a runtime starts with.

use std::{fmt, path::PathBuf, sync::Arc};

use super::{Select, Selector};
use crate::{
    debug::{Collector, Sinks, Validation, ValidationModes},
    env::Environment,
    error::{Result, ensure},
    message::Message,
    raw,
};

/// How to start a [`Runtime`](crate::Runtime).
///
/// What is set here overrides the environment:
///
/// | Variable | Stands in for |
/// | --- | --- |
/// | `VKRUN_DEVICE` | [`selector`](Self::selector) |
/// | `VKRUN_VALIDATE` | [`validation_modes`](Self::validation_modes); `1` is all that find bugs, `0` none |
/// | `VKRUN_LOADER` | [`loader`](Self::loader) |
/// | `VKRUN_CACHE_DIR` | [`cache_dir`](Self::cache_dir) |
#[derive(Clone, Default)]
#[must_use]
pub struct RuntimeConfig {
    validation: Option<Validation>,
    modes: Option<ValidationModes>,
    selector: Option<Arc<dyn Selector + Send + Sync>>,
    eager_adapter: bool,
    ignore_environment: bool,
    source: LoaderSource,
    instance: InstanceWishes,
    sinks: Sinks,
    settings: Settings,
}

/// Where the loader comes from.
#[derive(Clone, Default)]
pub(super) struct LoaderSource {
    pub entry: Option<raw::Loader>,
    pub path: Option<PathBuf>,
    pub candidates: Vec<PathBuf>,
    pub sdk: Option<PathBuf>,
}

/// What the application wants of the instance.
#[derive(Clone, Debug, Default)]
pub(super) struct InstanceWishes {
    pub application: String,
    pub layers: Vec<String>,
    pub extensions: Vec<String>,
}

/// What every adapter of a runtime is made with.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub queues: u32,
    pub robust: bool,
    pub checks: Checks,
    pub device_extensions: Vec<String>,
    /// Whether the instance has surfaces, so that adapters should have swapchains.
    pub presents: bool,
    pub cache_dir: Option<PathBuf>,
    pub memory_limit: Option<u64>,
    pub memory_cache_limit: Option<u64>,
}

/// The checks that need no layer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Checks {
    pub non_finite: bool,
    pub poison: bool,
    pub live_buffers: bool,
    pub checkpoints: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            queues: 1,
            robust: true,
            checks: Checks::default(),
            device_extensions: Vec::new(),
            presents: false,
            cache_dir: None,
            memory_limit: None,
            memory_cache_limit: None,
        }
    }
}

/// A configuration with the environment and the defaults filled in.
pub(super) struct Resolved {
    pub validation: Validation,
    pub modes: ValidationModes,
    pub selector: Arc<dyn Selector + Send + Sync>,
    pub eager_adapter: bool,
    pub source: LoaderSource,
    pub instance: InstanceWishes,
    pub sinks: Sinks,
    pub settings: Settings,
}

impl RuntimeConfig {
    /// The defaults: no validation, the best device, and whatever the environment says.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to read none of the `VKRUN_` variables, nor `VULKAN_SDK`. The loader still reads
    /// its own.
    pub fn ignore_environment(mut self, ignore: bool) -> Self {
        self.ignore_environment = ignore;
        self
    }

    /// Picks the default device.
    pub fn selector(mut self, selector: impl Selector + Send + Sync + 'static) -> Self {
        self.selector = Some(Arc::new(selector));
        self
    }

    /// Whether to make the default adapter at once, and fail if that fails. By default it is made
    /// on first use.
    pub fn eager_adapter(mut self, eager: bool) -> Self {
        self.eager_adapter = eager;
        self
    }

    /// The most compute queues that an adapter shares among its contexts. Contexts on separate
    /// queues run side by side. The default is 1, since each queue adds to the start-up time.
    pub fn queues(mut self, count: u32) -> Self {
        self.settings.queues = count;
        self
    }

    /// Whether adapters have robust buffer access. It is on by default, and always off under
    /// GPU-assisted validation, from which it would hide accesses out of bounds.
    pub fn robust_buffer_access(mut self, robust: bool) -> Self {
        self.settings.robust = robust;
        self
    }

    /// Keeps compiled pipelines in this folder between runs.
    pub fn cache_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.cache_dir = Some(path.into());
        self
    }

    /// The most bytes of buffers and images on each adapter.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }

    /// The most bytes of dropped buffers that each adapter keeps for reuse.
    pub fn memory_cache_limit(mut self, bytes: u64) -> Self {
        self.settings.memory_cache_limit = Some(bytes);
        self
    }

    /// Whether to use the validation layer.
    pub fn validation(mut self, validation: Validation) -> Self {
        self.validation = Some(validation);
        self
    }

    /// What the layer checks; by default, [`ValidationModes::STANDARD`]. It makes the layer
    /// required, unless [`validation`](Self::validation) says otherwise.
    ///
    /// A mode that the installed layer cannot run is left out, with a warning.
    pub fn validation_modes(mut self, modes: impl Into<ValidationModes>) -> Self {
        self.modes = Some(modes.into());
        self
    }

    /// Adds a sink that is called with each message.
    ///
    /// It runs at the end of a call into vkrun, on that thread, outside the driver and with none
    /// of vkrun's locks held. If it panics, the panic is caught and logged.
    pub fn on_message(mut self, sink: impl Fn(&Message) + Send + Sync + 'static) -> Self {
        self.sinks.callbacks.push(Arc::new(sink));
        self
    }

    /// Adds a sink that keeps the messages.
    pub fn collect(self, collector: &Collector) -> Self {
        let collector = collector.clone();
        self.on_message(move |message| collector.push(message))
    }

    /// Whether messages go to the `log` crate, with the target `vkrun::validation`. By default
    /// they do if there is no other sink.
    pub fn log_messages(mut self, log: bool) -> Self {
        self.sinks.log = Some(log);
        self
    }

    /// Drops the messages with this [id](Message::id). A `*` at its end matches any rest.
    pub fn ignore_message(mut self, id: impl Into<String>) -> Self {
        self.sinks.ignored_ids.push(id.into());
        self
    }

    /// Whether a message of the severity error also fails the next fallible call, with
    /// [`ErrorKind::Validation`](crate::ErrorKind::Validation). That call's own work is done.
    ///
    /// By default it does only if nothing else would show it: with no sink, and no logger that
    /// takes errors.
    pub fn strict(mut self, strict: bool) -> Self {
        self.sinks.strict = Some(strict);
        self
    }

    /// Whether to report each context's first dispatch that writes a NaN or an infinity to a
    /// binding of floats. Until then, every dispatch is waited for and its buffers are read back.
    pub fn check_non_finite(mut self, check: bool) -> Self {
        self.settings.checks.non_finite = check;
        self
    }

    /// Whether [`Context::uninit`](crate::Context::uninit) sets every bit, which is a NaN in all
    /// float types, so that a read before the first write shows in the results.
    pub fn poison_uninit(mut self, poison: bool) -> Self {
        self.settings.checks.poison = poison;
        self
    }

    /// Whether to list an adapter's live buffers by name: in the error when memory runs out, and
    /// in a message when the runtime lets go of the adapter before they are dropped.
    pub fn list_live_buffers(mut self, list: bool) -> Self {
        self.settings.checks.live_buffers = list;
        self
    }

    /// Whether to mark each dispatch, so that the error for a lost device can name the last to
    /// start. Only devices with `VK_NV_device_diagnostic_checkpoints` can tell.
    pub fn checkpoints(mut self, mark: bool) -> Self {
        self.settings.checks.checkpoints = mark;
        self
    }

    /// The name by which drivers and tools know the program.
    pub fn application_name(mut self, name: impl Into<String>) -> Self {
        self.instance.application = name.into();
        self
    }

    /// Requires another instance layer.
    pub fn layer(mut self, name: impl Into<String>) -> Self {
        self.instance.layers.push(name.into());
        self
    }

    /// Requires another instance extension.
    pub fn instance_extension(mut self, name: impl Into<String>) -> Self {
        self.instance.extensions.push(name.into());
        self
    }

    /// Requires another extension of every adapter.
    pub fn device_extension(mut self, name: impl Into<String>) -> Self {
        self.settings.device_extensions.push(name.into());
        self
    }

    /// Opens this library as the Vulkan loader, and tries no other.
    ///
    /// # Safety
    /// If the file is a library, it must be a Vulkan loader: opening it runs its code.
    pub unsafe fn loader(mut self, path: impl Into<PathBuf>) -> Self {
        self.source.path = Some(path.into());
        self
    }

    /// Adds a library to try as the loader, before the usual ones. Those are a copy in
    /// `runtimes/<os>-<arch>/native/` beside the executable, the system's, and the Vulkan SDK's.
    ///
    /// # Safety
    /// As for [`loader`](Self::loader).
    pub unsafe fn loader_candidate(mut self, path: impl Into<PathBuf>) -> Self {
        self.source.candidates.push(path.into());
        self
    }

    /// Calls Vulkan through the caller's entry, and opens no loader.
    pub fn entry(mut self, entry: ash::Entry) -> Self {
        self.source.entry = Some(entry.into());
        self
    }

    pub(crate) fn without_sinks(self) -> Self {
        Self { sinks: Sinks::default(), ..self }
    }

    pub(super) fn resolve(self) -> Result<Resolved> {
        let environment =
            if self.ignore_environment { Environment::default() } else { Environment::read() };
        self.resolve_in(environment)
    }

    fn resolve_in(self, environment: Environment) -> Result<Resolved> {
        let Self { mut source, mut settings, instance, sinks, eager_adapter, .. } = self;
        ensure!(settings.queues > 0, InvalidArgument, "a runtime needs at least 1 queue, not 0");
        source.path = source.path.or(environment.loader);
        source.sdk = environment.sdk;
        settings.presents = instance.extensions.iter().any(|name| name == "VK_KHR_surface");
        settings.cache_dir = settings.cache_dir.or(environment.cache_dir);
        let selector = match (self.selector, environment.device) {
            (Some(selector), _) => selector,
            (None, Some(text)) => {
                Arc::new(text.parse::<Select>().map_err(|error| error.context("VKRUN_DEVICE"))?)
            }
            (None, None) => Arc::new(Select::best()),
        };
        let (validation, modes) = validation(self.validation, self.modes, environment.validate)?;
        Ok(Resolved {
            validation,
            modes,
            selector,
            eager_adapter,
            source,
            instance,
            sinks,
            settings,
        })
    }
}

/// The variable fills in what the code leaves open, and cannot turn off what the code turned on.
fn validation(
    level: Option<Validation>,
    modes: Option<ValidationModes>,
    variable: Option<String>,
) -> Result<(Validation, ValidationModes)> {
    let modes = match (level, modes, variable) {
        (Some(Validation::Off), ..) => None,
        (_, None, Some(text)) => {
            let asked = text.parse::<ValidationModes>().map_err(|e| e.context("VKRUN_VALIDATE"))?;
            Some(asked).filter(|asked| !asked.is_empty())
        }
        (_, modes, _) => modes,
    };
    Ok(match (level, modes) {
        (Some(Validation::Off), _) | (None, None) | (_, Some(ValidationModes::NONE)) => {
            (Validation::Off, ValidationModes::NONE)
        }
        (level, modes) => (level.unwrap_or(Validation::Required), modes.unwrap_or_default()),
    })
}

impl fmt::Debug for RuntimeConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeConfig")
            .field("validation", &self.validation)
            .field("modes", &self.modes)
            .field("loader", &self.source.path)
            .field("instance", &self.instance)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_overrides_the_environment() {
        let environment = Environment {
            device: Some("nonsense".into()),
            validate: Some("nonsense".into()),
            loader: Some("theirs".into()),
            cache_dir: Some("theirs".into()),
            sdk: None,
        };
        // SAFETY: no runtime is started.
        let config = unsafe { RuntimeConfig::new().loader("ours") };
        let config = config.selector("cpu").validation(Validation::Off);
        let resolved = config.resolve_in(environment).unwrap();
        assert_eq!(resolved.source.path, Some("ours".into()));
        assert_eq!(resolved.settings.cache_dir, Some("theirs".into()));
        assert_eq!(resolved.validation, Validation::Off);
    }

    #[test]
    fn a_bad_variable_is_named() {
        let environment = Environment { device: Some("fastest".into()), ..Environment::default() };
        let error = RuntimeConfig::new().resolve_in(environment).err().unwrap();
        assert!(error.to_string().starts_with("VKRUN_DEVICE: `fastest`"), "{error}");
    }

    #[test]
    fn the_variable_fills_in_what_the_code_leaves_open() {
        use Validation::*;
        let resolved = |level, modes, text: &str| {
            let (level, modes) = validation(level, modes, Some(text.to_owned())).unwrap();
            (level, modes.to_string())
        };
        assert_eq!(resolved(None, None, "sync"), (Required, "sync".into()));
        assert_eq!(resolved(None, None, "0"), (Off, "off".into()));
        assert_eq!(resolved(Some(Optional), None, "gpu"), (Optional, "gpu".into()));
        assert_eq!(resolved(Some(Required), None, "0"), (Required, "core,sync".into()));
        let standard = Some(ValidationModes::STANDARD);
        assert_eq!(resolved(None, standard, "gpu"), (Required, "core,sync".into()));
    }
}
