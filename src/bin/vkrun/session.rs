//! The runtime and the compiler, as the global flags configure them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use vkrun::{
    Adapter, Compiler, Context, Message, Result, Runtime, RuntimeConfig, Select, Severity,
    ValidationModes,
};

pub use crate::env::cache_dir;
use crate::{
    error::{At, Status},
    global::Global,
    output,
};

/// A compiler that keeps its results between runs.
pub fn compiler() -> Compiler {
    match cache_dir() {
        Some(folder) => Compiler::new().cache_dir(folder),
        None => Compiler::new(),
    }
}

/// A runtime whose messages are printed as they come, and kept.
#[derive(Debug)]
pub struct Session {
    runtime: Runtime,
    messages: Arc<Mutex<Vec<Message>>>,
}

impl Session {
    pub fn start(global: &Global) -> Result<Self> {
        let messages = Arc::<Mutex<Vec<Message>>>::default();
        let kept = messages.clone();
        let mut config =
            RuntimeConfig::new().application_name("vkrun").on_message(move |message| {
                output::note(message);
                kept.lock().push(message.clone());
            });
        if let Some(folder) = cache_dir() {
            config = config.cache_dir(folder);
        }
        if let Some(selector) = &global.device {
            config = config.selector(selector.parse::<Select>().at("--device")?);
        }
        if let Some(modes) = &global.validate {
            config = config.validation_modes(modes.parse::<ValidationModes>().at("--validate")?);
        }
        Ok(Self { runtime: Runtime::new(config)?, messages })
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
        let as_json = |message: &Message| {
            json!({
                "severity": message.severity().to_string(),
                "id": message.id(),
                "text": message.text(),
                "kernel": message.kernel(),
                "source": message.source().map(ToString::to_string),
            })
        };
        self.messages.lock().iter().map(as_json).collect()
    }

    /// A failed check, once the validation layer has reported an error.
    pub fn status(&self) -> Status {
        Status::of_check(self.messages.lock().iter().all(|m| m.severity() != Severity::Error))
    }
}

fn context(adapter: &Adapter) -> Result<Context> {
    log::info!("running on {}", adapter.physical_device().name());
    Context::with_adapter(adapter)
}
