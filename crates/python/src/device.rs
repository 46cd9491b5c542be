//! The process's runtime and its one context, which start on first use.

use std::{env, process, sync::OnceLock};

use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::{Value, json};
use vkrun::{
    Context, Result, Runtime, RuntimeConfig, SanitizerModes, Select, ValidationModes, job::info,
};

use crate::{
    call::{call, is_interrupted},
    error::invalid,
    findings,
    queue::queue,
};

/// What `configure` has been told. What it has not is left to the environment.
#[derive(Clone)]
struct Choices {
    device: Option<Select>,
    validate: Option<ValidationModes>,
    sanitize: Option<SanitizerModes>,
}

pub struct Device {
    pub runtime: Runtime,
    pub context: Context,
    /// Whether the validation layer or the sanitizer is on.
    pub is_checking: bool,
    /// The process that opened it.
    pub process: u32,
}

static CHOICES: Mutex<Choices> =
    Mutex::new(Choices { device: None, validate: None, sanitize: None });
// It is never dropped, because drivers crash when they are called from exit handlers.
static DEVICE: OnceLock<Device> = OnceLock::new();

impl Choices {
    fn selector(&self) -> Result<Select> {
        match (&self.device, env::var("VKRUN_DEVICE")) {
            (Some(device), _) => Ok(device.clone()),
            (None, Ok(text)) if !text.is_empty() => {
                text.parse().map_err(|error: vkrun::Error| error.context("VKRUN_DEVICE"))
            }
            (None, _) => Ok(Select::visible()),
        }
    }

    fn start(&self) -> Result<Runtime> {
        let mut config = RuntimeConfig::new()
            .application_name("vkrun for Python")
            .selector(self.selector()?)
            .on_message(findings::keep)
            .interrupt(is_interrupted);
        config = vkrun::user_cache_dir().into_iter().fold(config, RuntimeConfig::cache_dir);
        config = self.validate.into_iter().fold(config, RuntimeConfig::validation_modes);
        Runtime::new(self.sanitize.into_iter().fold(config, RuntimeConfig::sanitize))
    }
}

/// A start that fails is tried again by the next call, so that `configure` can mend it.
#[inline]
pub fn device(py: Python<'_>) -> PyResult<&'static Device> {
    DEVICE.get().map_or_else(|| call(py, open), Ok)
}

#[cold]
fn open() -> Result<&'static Device> {
    let choices = CHOICES.lock();
    if let Some(device) = DEVICE.get() {
        return Ok(device);
    }
    let runtime = choices.start()?;
    let context = Context::with_adapter(&runtime.default_adapter()?)?;
    let is_checking = runtime.is_validating() || !runtime.sanitizer_modes().is_empty();
    Ok(DEVICE.get_or_init(|| Device { runtime, context, is_checking, process: process::id() }))
}

#[pyfunction]
pub fn configure(
    py: Python<'_>,
    device: Option<&str>,
    validate: Option<&str>,
    sanitize: Option<&str>,
) -> PyResult<()> {
    call(py, || {
        let mut choices = CHOICES.lock();
        let new = Choices {
            device: device.map(str::parse).transpose()?,
            validate: validate.map(str::parse).transpose()?,
            sanitize: sanitize.map(str::parse).transpose()?,
        };
        // A notebook's first cell is often run again, so asking for what holds is no error.
        if let Some(Device { runtime, context, .. }) = DEVICE.get() {
            let chosen = new.device.as_ref().map(|it| runtime.select(it)).transpose()?;
            let holds = |asked: Option<bool>| asked.unwrap_or(true);
            let index = context.physical_device().index();
            let validation = choices.validate.unwrap_or(runtime.validation_modes());
            let is_same = holds(chosen.map(|it| it.physical_device().index() == index))
                && holds(new.validate.map(|it| it == validation))
                && holds(new.sanitize.map(|it| it == runtime.sanitizer_modes()));
            return is_same.then_some(()).ok_or_else(|| {
                invalid!(
                    "the device is in use already; call `configure` before the first array or \
                     kernel call, for which a notebook has to be restarted"
                )
            });
        }
        *choices = Choices {
            device: new.device.or(choices.device.take()),
            validate: new.validate.or(choices.validate),
            sanitize: new.sanitize.or(choices.sanitize),
        };
        Ok(())
    })
}

/// Before first use it starts a runtime for the list alone, so that `configure` can still follow.
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<String> {
    call(py, || {
        let runtime = match DEVICE.get() {
            Some(device) => device.runtime.clone(),
            None => {
                let for_listing = Choices {
                    device: Some(Select::best()),
                    validate: Some(ValidationModes::NONE),
                    sanitize: Some(SanitizerModes::NONE),
                };
                for_listing.start()?
            }
        };
        Ok(Value::from_iter(runtime.devices().iter().map(info::device_json)).to_string())
    })
}

#[pyfunction]
pub fn selected_device(py: Python<'_>) -> PyResult<usize> {
    Ok(device(py)?.context.physical_device().index())
}

#[pyfunction]
pub fn memory(py: Python<'_>) -> PyResult<String> {
    let adapter = device(py)?.context.adapter();
    call(py, || {
        let (ours, all) = (adapter.memory_stats(), adapter.memory());
        let figures = json!({
            "live_bytes": ours.live_bytes,
            "cached_bytes": ours.cached_bytes,
            "peak_bytes": ours.peak_bytes,
            "total_bytes": all.total_bytes(),
            "used_bytes": all.used_bytes(),
        });
        Ok(figures.to_string())
    })
}

#[pyfunction]
pub fn trim(py: Python<'_>) -> PyResult<()> {
    queue(py, [], |context| context.wait().map(|()| context.adapter().trim()))
}

#[pyfunction]
pub fn synchronize(py: Python<'_>) -> PyResult<()> {
    queue(py, [], Context::wait)
}
