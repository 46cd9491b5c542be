//! The choices that a runtime starts with.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use super::{Select, Selector};
use crate::{
    debug::{Collector, Sinks, Validation, ValidationModes},
    env::{self, Environment},
    error::{Result, ensure, error},
    message::Message,
    raw,
    spirv::instrument::sanitizer::SanitizerModes,
};

/// How to start a [`Runtime`](crate::Runtime).
///
/// What is set here overrides the environment:
///
/// | Variable | Equivalent |
/// | --- | --- |
/// | `VKRUN_DEVICE` | [`selector`](Self::selector) |
/// | `VKRUN_VALIDATE` | [`validation_modes`](Self::validation_modes); `1` is every mode that finds bugs, and `0` is none |
/// | `VKRUN_SANITIZE` | [`sanitize`](Self::sanitize); `1` is every mode but `nan`, and `0` is none |
/// | `VKRUN_LOOP_BUDGET` | [`loop_budget`](Self::loop_budget) |
/// | `VKRUN_ROBUST_BUFFER_ACCESS` | [`robust_buffer_access`](Self::robust_buffer_access); `1` or `0` |
/// | `VKRUN_LOADER` | [`loader`](Self::loader) |
/// | `VKRUN_CACHE_DIR` | [`cache_dir`](Self::cache_dir) |
#[derive(Clone, Default)]
#[must_use]
pub struct RuntimeConfig {
    validation: Option<Validation>,
    modes: Option<ValidationModes>,
    sanitize: Option<SanitizerModes>,
    loop_budget: Option<u32>,
    robust: Option<bool>,
    selector: Option<Arc<dyn Selector + Send + Sync>>,
    eager_adapter: bool,
    ignore_environment: bool,
    source: LoaderSource,
    instance: InstanceRequest,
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
pub(super) struct InstanceRequest {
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
    pub sanitize: SanitizerModes,
    pub loop_budget: u32,
    pub device_extensions: Vec<String>,
    /// Whether the instance has surfaces, so that adapters should have swapchains.
    pub presents: bool,
    pub cache_dir: Option<PathBuf>,
    pub spin: Option<Duration>,
    pub interrupt: Option<fn() -> bool>,
    pub recording_thread: Option<bool>,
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
            sanitize: SanitizerModes::NONE,
            loop_budget: 1 << 24,
            device_extensions: Vec::new(),
            presents: false,
            cache_dir: None,
            spin: None,
            interrupt: None,
            recording_thread: None,
            memory_limit: None,
            memory_cache_limit: None,
        }
    }
}

/// A configuration with the environment and the defaults filled in.
pub(super) struct ResolvedConfig {
    pub validation: Validation,
    pub modes: ValidationModes,
    pub selector: Arc<dyn Selector + Send + Sync>,
    pub eager_adapter: bool,
    pub source: LoaderSource,
    pub instance: InstanceRequest,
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

    /// Whether adapters have [robust buffer access]. It is on by default. It is always off under
    /// GPU-assisted validation, because it would hide accesses out of bounds from the layer.
    ///
    /// [robust buffer access]: https://registry.khronos.org/vulkan/specs/latest/man/html/VkPhysicalDeviceFeatures.html
    pub fn robust_buffer_access(mut self, robust: bool) -> Self {
        self.robust = Some(robust);
        self
    }

    /// Keeps compiled pipelines in this folder between runs.
    pub fn cache_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.cache_dir = Some(path.into());
        self
    }

    /// How long a wait polls the device before its thread sleeps.
    ///
    /// Polling takes a core, and sees the end of the work about 0.3 ms sooner. The default is 10 ms
    /// on a GPU, and zero on a software device, which needs the core itself.
    #[doc(alias("cudaDeviceScheduleSpin", "cudaDeviceScheduleBlockingSync"))]
    pub fn spin_time(mut self, time: Duration) -> Self {
        self.settings.spin = Some(time);
        self
    }

    /// Has every wait for the device fail once `is_requested` says so, also a wait inside a
    /// dispatch or a read. That is called ten times a second, on any thread that waits. It is for
    /// front ends in other languages, and is no stable API.
    #[doc(hidden)]
    pub fn interrupt(mut self, is_requested: fn() -> bool) -> Self {
        self.settings.interrupt = Some(is_requested);
        self
    }

    /// Whether a context that queues over a hundred dispatches without a pause gets a thread to
    /// make the driver's calls for them, which are most of a dispatch's time on the host.
    ///
    /// By default it does on a GPU, if the process may use four cores or more and
    /// [`spin_time`](Self::spin_time) is not zero. It never does under validation.
    pub fn recording_thread(mut self, thread: bool) -> Self {
        self.settings.recording_thread = Some(thread);
        self
    }

    /// The most bytes of buffers and images on each adapter.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }

    /// The most bytes of dropped buffers that each adapter keeps for reuse. Staging and pinned
    /// buffers have a cache of their own, which holds at most this much too, and at most 256 MiB.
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

    /// Drops the messages with this [id](Message::id). An id that ends in `*` matches by prefix.
    pub fn ignore_message(mut self, id: impl Into<String>) -> Self {
        self.sinks.ignored_ids.push(id.into());
        self
    }

    /// Whether a message of the severity error also fails the next fallible call, with
    /// [`ErrorKind::Validation`](crate::ErrorKind::Validation). That call has still done its own
    /// work.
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

    /// Runs every kernel under vkrun's own sanitizer, which finds accesses out of bounds, races and
    /// other bugs in shaders. It needs the feature `sanitize`, and no validation layer.
    ///
    /// Each dispatch is then waited for, and its findings come as [`Message`]s from the call that
    /// made it. The manual's page on debugging has the modes and their limits.
    ///
    /// ```
    /// use vkrun::{RuntimeConfig, SanitizerModes};
    ///
    /// let config = RuntimeConfig::new().sanitize(SanitizerModes::DEFAULT);
    /// ```
    #[doc(alias("compute-sanitizer", "memcheck", "racecheck", "initcheck", "synccheck"))]
    pub fn sanitize(mut self, modes: impl Into<SanitizerModes>) -> Self {
        self.sanitize = Some(modes.into());
        self
    }

    /// How many iterations all loops of one invocation may take together, before the sanitizer's
    /// `loop` mode ends them. The default is 2²⁴, or about 17 million.
    pub fn loop_budget(mut self, iterations: u32) -> Self {
        self.loop_budget = Some(iterations);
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

    pub(super) fn resolve(self) -> Result<ResolvedConfig> {
        let environment =
            if self.ignore_environment { Environment::default() } else { Environment::read() };
        self.resolve_in(environment)
    }

    fn resolve_in(self, environment: Environment) -> Result<ResolvedConfig> {
        let Self { mut source, mut settings, instance, sinks, eager_adapter, .. } = self;
        ensure!(settings.queues > 0, InvalidArgument, "a runtime needs at least 1 queue, not 0");
        source.path = source.path.or(environment.loader);
        source.sdk = environment.sdk;
        settings.presents = instance.extensions.iter().any(|name| name == "VK_KHR_surface");
        settings.cache_dir = settings.cache_dir.or(environment.cache_dir);
        settings.sanitize = sanitizer_modes(self.sanitize, environment.sanitize)?;
        settings.loop_budget = match (self.loop_budget, environment.loop_budget) {
            (None, Some(text)) => text.trim().parse().map_err(|_| {
                error!(
                    InvalidArgument,
                    "VKRUN_LOOP_BUDGET: `{text}` is not a whole number below 2³²"
                )
            })?,
            (budget, _) => budget.unwrap_or(settings.loop_budget),
        };
        settings.robust = match (self.robust, environment.robust) {
            (None, Some(text)) => env::switch(&text).ok_or_else(|| {
                error!(InvalidArgument, "VKRUN_ROBUST_BUFFER_ACCESS: `{text}` is not `on` or `off`")
            })?,
            (robust, _) => robust.unwrap_or(settings.robust),
        };
        let selector = match (self.selector, environment.device) {
            (Some(selector), _) => selector,
            (None, Some(text)) => {
                Arc::new(text.parse::<Select>().map_err(|error| error.context("VKRUN_DEVICE"))?)
            }
            (None, None) => Arc::new(Select::best()),
        };
        let (validation, modes) = validation(self.validation, self.modes, environment.validate)?;
        Ok(ResolvedConfig {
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

fn sanitizer_modes(
    modes: Option<SanitizerModes>,
    variable: Option<String>,
) -> Result<SanitizerModes> {
    let modes = match (modes, variable) {
        (None, Some(text)) => {
            text.parse::<SanitizerModes>().map_err(|e| e.context("VKRUN_SANITIZE"))?
        }
        (modes, _) => modes.unwrap_or(SanitizerModes::NONE),
    };
    ensure!(
        modes.is_empty() || cfg!(feature = "sanitize"),
        Unsupported,
        "the sanitizer is asked for, but vkrun was built without its feature `sanitize`"
    );
    Ok(modes)
}

/// The environment variable supplies what the code leaves unset. It cannot turn off what the code
/// turned on.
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
            sanitize: None,
            loop_budget: None,
            robust: Some("nonsense".into()),
            device: Some("nonsense".into()),
            validate: Some("nonsense".into()),
            loader: Some("theirs".into()),
            cache_dir: Some("theirs".into()),
            sdk: None,
        };
        // SAFETY: no runtime is started.
        let config = unsafe { RuntimeConfig::new().loader("ours") };
        let config = config.selector("cpu").validation(Validation::Off).robust_buffer_access(false);
        let resolved = config.resolve_in(environment).unwrap();
        assert_eq!(resolved.source.path, Some("ours".into()));
        assert_eq!(resolved.settings.cache_dir, Some("theirs".into()));
        assert_eq!(resolved.validation, Validation::Off);
        assert!(!resolved.settings.robust);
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

    #[test]
    fn the_sanitizers_variables_fill_in_what_the_code_leaves_unset() {
        let resolve = |config: RuntimeConfig, modes: &str, budget: &str| {
            let (sanitize, loop_budget) = (Some(modes.into()), Some(budget.into()));
            let resolved =
                config.resolve_in(Environment { sanitize, loop_budget, ..Environment::default() });
            resolved
                .map(|it| (it.settings.sanitize.to_string(), it.settings.loop_budget))
                .map_err(|it| it.to_string())
        };
        let own = RuntimeConfig::new().sanitize(SanitizerModes::NONE).loop_budget(7);
        assert_eq!(resolve(own, "race", "9"), Ok(("off".into(), 7)));
        match resolve(RuntimeConfig::new(), "race", " 9") {
            Ok(resolved) => {
                assert_eq!((resolved, cfg!(feature = "sanitize")), (("race".into(), 9), true))
            }
            Err(error) => {
                assert!(error.contains("feature `sanitize`") && !cfg!(feature = "sanitize"))
            }
        }
        assert!(
            resolve(RuntimeConfig::new(), "0", "many")
                .unwrap_err()
                .starts_with("VKRUN_LOOP_BUDGET")
        );
    }
}
