//! The runtime and the compiler, as the global flags configure them.

use std::sync::LazyLock;

use parking_lot::Mutex;
use serde_json::Value;
use vkrun::{Adapter, Compiler, Context, Result, Runtime, RuntimeConfig, Select, ValidationModes};

pub use crate::env::cache_dir;
use crate::{
    error::{At, Status},
    global::Global,
    messages::Messages,
};

/// A compiler that keeps its results between runs.
pub fn compiler() -> Compiler {
    match cache_dir() {
        Some(folder) => Compiler::new().cache_dir(folder),
        None => Compiler::new(),
    }
}

/// Those of the whole process, since a runtime's teardown can still bring some.
static MESSAGES: LazyLock<Mutex<Messages>> = LazyLock::new(Mutex::default);

/// The configuration that the global flags ask for.
pub fn config(global: &Global) -> Result<RuntimeConfig> {
    let verbose = global.verbose > 0;
    let mut config = RuntimeConfig::new()
        .application_name("vkrun")
        .on_message(move |message| MESSAGES.lock().add(message, verbose));
    if let Some(folder) = cache_dir() {
        config = config.cache_dir(folder);
    }
    if let Some(selector) = &global.device {
        config = config.selector(selector.parse::<Select>().at("--device")?);
    }
    if let Some(modes) = &global.validate {
        config = config.validation_modes(modes.parse::<ValidationModes>().at("--validate")?);
    }
    Ok(config)
}

/// Counts the repeated messages, and turns a success into a failed check if any was an error.
pub fn conclude(status: Status) -> Status {
    let messages = MESSAGES.lock();
    messages.print_repeats();
    if status == Status::Success { Status::of_check(!messages.has_error()) } else { status }
}

/// A runtime whose messages are printed as they come, and kept.
#[derive(Debug)]
pub struct Session {
    runtime: Runtime,
}

impl Session {
    pub fn start(global: &Global) -> Result<Self> {
        Self::with_config(config(global)?)
    }

    pub fn with_config(config: RuntimeConfig) -> Result<Self> {
        Ok(Self { runtime: Runtime::new(config)? })
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// A new context on the device that `--device` chose.
    pub fn context(&self) -> Result<Context> {
        context(&self.runtime.default_adapter()?)
    }

    /// A new context on another device.
    pub fn context_on(&self, selector: &str) -> Result<Context> {
        context(&self.runtime.create_adapter(selector)?)
    }

    pub fn is_validating(&self) -> bool {
        self.runtime.is_validating()
    }

    /// The messages so far, for `--json`.
    pub fn messages(&self) -> Vec<Value> {
        MESSAGES.lock().to_json()
    }

    /// A failed check, once the validation layer has reported an error.
    pub fn status(&self) -> Status {
        Status::of_check(!MESSAGES.lock().has_error())
    }
}

fn context(adapter: &Adapter) -> Result<Context> {
    log::info!("running on {}", adapter.physical_device().name());
    Context::with_adapter(adapter)
}
