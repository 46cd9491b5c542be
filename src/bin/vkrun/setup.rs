//! The runtime and the compiler, as the global flags and the environment configure them.

use vkrun::{Adapter, Compiler, Context, Result, Runtime, RuntimeConfig, Select, ValidationModes};

use crate::{env::cache_dir, error::At, global::Global, messages};

/// A compiler that keeps its results between runs.
pub fn compiler() -> Compiler {
    match cache_dir() {
        Some(folder) => Compiler::new().cache_dir(folder),
        None => Compiler::new(),
    }
}

/// The configuration of a runtime that reports to [`messages`].
pub fn config(global: &Global) -> Result<RuntimeConfig> {
    let verbose = global.verbose > 0;
    let mut config = RuntimeConfig::new()
        .application_name("vkrun")
        .on_message(move |message| messages::add(message, verbose));
    if let Some(folder) = cache_dir() {
        config = config.cache_dir(folder);
    }
    if let Some(text) = &global.device {
        config = config.selector(selector(text)?);
    }
    if let Some(modes) = &global.validate {
        config = config.validation_modes(modes.parse::<ValidationModes>().at("--validate")?);
    }
    Ok(config)
}

pub fn selector(text: &str) -> Result<Select> {
    text.parse().at("--device")
}

pub fn runtime(global: &Global) -> Result<Runtime> {
    Runtime::new(config(global)?)
}

pub fn context(adapter: &Adapter) -> Result<Context> {
    log::info!("running on {}", adapter.physical_device().name());
    Context::with_adapter(adapter)
}
