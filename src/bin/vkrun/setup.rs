//! The runtime and the compiler, as the global flags and the environment configure them.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use vkrun::{
    Adapter, Compiler, Context, Result, Runtime, RuntimeConfig, SanitizerModes, Select, Shader,
    ValidationModes, user_cache_dir,
};

use crate::{
    error::At,
    global::Global,
    job::{Validator, measure::Devices},
    messages,
    observer::Terminal,
    recovery,
};

/// A compiler that keeps its results between runs.
pub fn compiler() -> Compiler {
    match user_cache_dir() {
        Some(folder) => Compiler::new().cache_dir(folder),
        None => Compiler::new(),
    }
}

/// Fails if `spirv-val` finds the shader invalid. Scripts often share one, which is checked once.
pub fn check_spirv(shader: &Shader) -> Result<()> {
    static VALIDATOR: LazyLock<Mutex<Validator>> = LazyLock::new(Mutex::default);
    VALIDATOR.lock().check(shader)
}

/// The configuration of a runtime that reports to [`messages`].
pub fn config(global: &Global) -> Result<RuntimeConfig> {
    let verbose = global.verbose > 0;
    let mut config = RuntimeConfig::new()
        .application_name("vkrun")
        .on_message(move |message| messages::add(message, verbose));
    if let Some(folder) = user_cache_dir() {
        config = config.cache_dir(folder);
    }
    if let Some(text) = &global.device {
        config = config.selector(selector(text)?);
    }
    if let Some(modes) = &global.validate {
        config = config.validation_modes(modes.parse::<ValidationModes>().at("--validate")?);
    }
    if let Some(modes) = &global.sanitize {
        config = config.sanitize(modes.parse::<SanitizerModes>().at("--sanitize")?);
    }
    if let Some(iterations) = global.loop_budget {
        config = config.loop_budget(iterations);
    }
    if let Some(robust) = global.robust_buffer_access {
        config = config.robust_buffer_access(robust);
    }
    Ok(config)
}

pub fn selector(text: &str) -> Result<Select> {
    text.parse().at("--device")
}

pub fn runtime(global: &Global) -> Result<Runtime> {
    Runtime::new(config(global)?)
}

/// For a benchmark. `--device` may hold variables, so each variant applies it. Until then it only
/// overrides `VKRUN_DEVICE`.
pub fn devices(global: &Global, terminal: &Arc<Terminal>) -> Result<Devices> {
    let device = global.device.as_ref().map(|_| "best".to_owned());
    Ok(Devices::new(runtime(&Global { device, ..global.clone() })?, terminal.clone()))
}

pub fn context(adapter: &Adapter) -> Result<Context> {
    Context::with_adapter(adapter).inspect(adopt)
}

/// Readies the tool for work on a new context.
pub fn adopt(context: &Context) {
    log::info!("running on {}", context.physical_device().name());
    recovery::cover(context);
}
