//! Finds out why Vulkan, a GPU, the layer or the compiler is missing.

mod diagnosis;
mod host;
mod missing_gpu;

pub use self::diagnosis::{Diagnosis, Finding, Health};
use self::host::Host;
use crate::{
    Compiler, Context, DeviceMapping, Language, Runtime, RuntimeConfig, Shader, Validation,
    ValidationModes,
    debug::Collector,
    error::{Error, ErrorKind, Result, ensure},
    message::MessageKind,
    runtime::StartLog,
};

/// Starts a private runtime from `config` step by step, runs a kernel, and reports what works,
/// what does not, and the cure.
///
/// ```
/// let diagnosis = vkrun::doctor(vkrun::RuntimeConfig::new());
/// assert!(diagnosis.can_run(), "{diagnosis}");
/// ```
pub fn doctor(config: RuntimeConfig) -> Diagnosis {
    let mut log = StartLog::default();
    let plain = config.clone().validation(Validation::Off).eager_adapter(false);
    let started = Runtime::start(plain, &mut log);

    let mut findings = loader(&log, started.as_ref().err());
    if log.loader_version.is_some() {
        let has_gpu = started.as_ref().is_ok_and(Runtime::has_gpu);
        findings.extend(drivers(&started, &log));
        let devices = started.iter().flat_map(Runtime::devices).map(DeviceMapping::physical_device);
        findings.extend(missing_gpu::findings(
            &Host::inspect(),
            &devices.collect::<Vec<_>>(),
            has_gpu,
        ));
    }
    if let Ok(runtime) = &started {
        findings.extend(devices(runtime));
        findings.extend(layer(config));
    }
    findings.push(compiler());
    findings.extend(optional_compilers());
    if let Some(runtime) = started.ok().filter(|runtime| runtime.default_device().is_ok()) {
        findings.extend(loops(&runtime));
        findings.push(kernel(&runtime));
    }
    Diagnosis { findings }
}

fn loader(log: &StartLog, failure: Option<&Error>) -> Vec<Finding> {
    // Most programs ship no loader. So a missing folder gets one line and not one for each name,
    // and only if no loader opened.
    let (mut absent, mut findings) = (Vec::new(), Vec::new());
    for (path, failure) in
        log.attempts.iter().filter_map(|it| Some((&it.path, it.failure.as_ref()?)))
    {
        match path.parent().filter(|folder| folder.is_absolute() && !folder.exists()) {
            Some(folder) => absent.push(folder.display().to_string()),
            None => {
                findings.push(Finding::note("loader", format!("{}: {failure}", path.display())))
            }
        }
    }
    if log.loader_version.is_none() {
        absent.dedup();
        let notes = absent.iter().map(|it| Finding::note("loader", format!("no folder {it}")));
        findings.splice(0..0, notes);
    }
    findings.push(match (log.loader_version, failure) {
        (Some(version), _) => {
            let path = log.attempts.last().map(|attempt| attempt.path.display().to_string());
            let origin = path.unwrap_or_else(|| "the application's own".to_owned());
            Finding::ok("loader", format!("{origin}, Vulkan {version}"))
        }
        (None, Some(error)) if error.kind() != ErrorKind::NoLoader => {
            Finding::problem("environment", error.to_string(), "correct that setting, or remove it")
        }
        (None, _) => Finding::problem("loader", "no Vulkan loader opens", log.loader_cure),
    });
    findings
}

fn drivers(started: &Result<Runtime>, log: &StartLog) -> Vec<Finding> {
    let said = |note| Finding::note("driver", format!("the loader says: {note}"));
    let complaints = log.loader_notes.iter().map(said);
    let runtime = match started {
        Ok(runtime) => runtime,
        Err(error) if error.kind() == ErrorKind::NoDriver => {
            let cure = "install the GPU's driver, or Mesa's software one (mesa-vulkan-drivers on \
                        Debian and Ubuntu)";
            let problem = Finding::problem("driver", "no driver offers a device", cure);
            return complaints.chain([problem]).collect();
        }
        Err(error) => {
            let cure = "update the loader and the driver, and check the layers and extensions \
                        that the program asks for";
            return vec![Finding::problem("driver", error.to_string(), cure)];
        }
    };
    // If a GPU was found, the loader's complaints are about other vendors' drivers.
    let mut findings: Vec<_> = complaints.filter(|_| !runtime.has_gpu()).collect();
    for device in runtime.devices().iter().map(DeviceMapping::physical_device) {
        let driver = format!("{} {}", device.driver_name(), device.driver_version());
        let finding = Finding::ok("driver", driver.trim());
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings
}

fn devices(runtime: &Runtime) -> Vec<Finding> {
    let chosen = runtime.default_device().map(DeviceMapping::physical_device);
    let judge = |mapping: &DeviceMapping| {
        let device = mapping.physical_device();
        let (index, name, kind) = (device.index(), device.name(), device.kind());
        let label = format!("{index} {name} [{kind}], Vulkan {}", device.api_version());
        let why = runtime.explain_default(index);
        match &chosen {
            Ok(chosen) if chosen.index() == index => {
                Finding::ok("device", format!("{label}: {why}"))
            }
            _ if device.is_supported() => Finding::note("device", format!("{label}: {why}")),
            _ => Finding::warning("device", format!("{label}: {why}"), "update its driver"),
        }
    };
    let mut findings: Vec<_> = runtime.devices().iter().map(judge).collect();
    match chosen {
        Err(_) => findings.push(Finding::problem(
            "device",
            "the selector picks no usable device",
            "choose a listed one with --device or VKRUN_DEVICE",
        )),
        Ok(_) if !runtime.has_gpu() => findings.push(Finding::warning(
            "device",
            "there is only a software device, which is slow",
            "if the machine has a GPU, install its vendor's Vulkan driver",
        )),
        Ok(_) => {}
    }
    findings
}

/// Starts the layer with each mode, since one that is listed may still not load.
fn layer(config: RuntimeConfig) -> Vec<Finding> {
    let messages = Collector::new();
    let modes = ValidationModes::THOROUGH.with(crate::ValidationMode::Best);
    let config = config.without_sinks().collect(&messages).eager_adapter(false);
    let runtime =
        match Runtime::new(config.validation(Validation::Required).validation_modes(modes)) {
            Ok(runtime) => runtime,
            Err(error) => {
                let cure = "install the validation layer (vulkan-validationlayers on Debian and \
                        Ubuntu, or the Vulkan SDK) with the libraries that it needs";
                return vec![Finding::warning("layer", error.to_string(), cure)];
            }
        };
    // The layer turns off an unsupported mode only when a device is created. If creation fails, the
    // `kernel` finding reports it.
    let _ = runtime.default_adapter();
    let version = runtime.layer_version().unwrap_or_default();
    let text = format!("validation layer {version}; modes at once: {}", runtime.validation_modes());
    let limits = messages.take().into_iter().filter(|message| message.kind() == MessageKind::Setup);
    let cure = "a newer layer with its default settings runs every mode at once";
    let limits = limits.map(|message| Finding::warning("layer", message.summary(), cure));
    [Finding::ok("layer", text)].into_iter().chain(limits).collect()
}

fn compiler() -> Finding {
    let which =
        if cfg!(feature = "shaderc") { "shaderc, in process" } else { "glslc, on the PATH" };
    match Shader::from_glsl("#version 450\nvoid main() {}") {
        Ok(_) => Finding::ok("compiler", format!("{which}, compiles GLSL and HLSL")),
        Err(error) => Finding::warning(
            "compiler",
            error.to_string(),
            "install glslc (the package glslc, or the Vulkan SDK); SPIR-V runs without it",
        ),
    }
}

/// Most programs need none of these, so a missing one is no warning.
fn optional_compilers() -> [Finding; 3] {
    const HLSL: &str = "[numthreads(1, 1, 1)] void main() {}";
    let trials = [
        ("naga, in process", Language::Wgsl, "@compute @workgroup_size(1) fn main() {}"),
        ("slangc, on the PATH", Language::Slang, HLSL),
        ("dxc, on the PATH", Language::Hlsl, HLSL),
    ];
    trials.map(|(which, language, text)| {
        match Compiler::new().dxc(true).source(language, "trial", text) {
            Ok(_) => Finding::ok("compiler", format!("{which}, compiles {language}")),
            Err(error) => Finding::note("compiler", error.to_string()),
        }
    })
}

/// Warns of a driver that ends long loops early. If no kernel runs, [`kernel`] says so.
fn loops(runtime: &Runtime) -> Option<Finding> {
    const ITERATIONS: u32 = 100_000;
    let done = run_loop(runtime, ITERATIONS).ok().filter(|done| (1..ITERATIONS).contains(done))?;
    Some(Finding::warning(
        "driver",
        format!(
            "it silently ends an invocation's loops after {done} iterations in all, so longer \
             loops give wrong results"
        ),
        "update the driver, or spread the work over more invocations or dispatches",
    ))
}

/// The iterations that a loop really made.
fn run_loop(runtime: &Runtime, iterations: u32) -> Result<u32> {
    let context = Context::with_adapter(&runtime.default_adapter()?)?;
    let done = context.zeros::<u32>(1)?;
    // SAFETY: the shader touches only the one word of `done`.
    let count = unsafe { context.kernel(&Shader::builtin("doctor/count")?)? };
    context.dispatch(&count).bind("done", &done).push("iterations", iterations).groups(1).run()?;
    Ok(done.to_vec()?[0])
}

fn kernel(runtime: &Runtime) -> Finding {
    match run_kernel(runtime) {
        Ok(device) => Finding::ok("kernel", format!("ran on {device}, with the right result")),
        Err(error) => Finding::problem(
            "kernel",
            error.to_string(),
            "update the driver, or choose another device with --device or VKRUN_DEVICE",
        ),
    }
}

/// The name of the device that it ran on.
fn run_kernel(runtime: &Runtime) -> Result<String> {
    let context = Context::with_adapter(&runtime.default_adapter()?)?;
    let inputs: Vec<u32> = (0..1000).collect();
    let values = context.upload(&inputs)?;
    // SAFETY: the shader touches only `values[i]`, and only where `i < values.length()`.
    let square = unsafe { context.kernel(&Shader::builtin("doctor/square")?)? };
    context.dispatch(&square).bind("values", &values).threads(inputs.len()).run()?;
    let is_right = values.to_vec()?.into_iter().eq(inputs.iter().map(|input| input * input));
    ensure!(is_right, Driver, "a kernel ran, but its results are wrong");
    Ok(context.physical_device().name().to_owned())
}
