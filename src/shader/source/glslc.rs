//! Compiling through shaderc's `glslc` program.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::{self, Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::SystemTime,
};

use super::{Language, Output, Request, binary};
use crate::error::{Error, Result, ensure, error};

/// Tells one compiler from another, for the cache.
pub(crate) fn identity() -> Result<&'static str> {
    static IDENTITY: OnceLock<String> = OnceLock::new();
    if let Some(known) = IDENTITY.get() {
        return Ok(known);
    }
    let output = Command::new("glslc").arg("--version").output().map_err(not_started)?;
    Ok(IDENTITY.get_or_init(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}

pub(super) fn run(request: &Request) -> Result<Output> {
    let mut command = Command::new("glslc");
    command.arg(format!("--target-env=vulkan1.{}", request.vulkan_minor()));
    command.arg(format!("--target-spv=spv1.{}", request.minor)).args(["-o", "-"]);
    if request.language == Language::Assembly {
        // glslc knows assembly only by a file's extension.
        let file = TemporaryFile::new(request.text)?;
        let output = finish(command.arg(&file.0), "")?;
        if output.status.success() {
            return interpret(output);
        }
        return Ok(Output { words: None, log: assembler_log(request.text) });
    }
    if request.language == Language::Hlsl {
        command.args(["-x", "hlsl", "-fauto-bind-uniforms"]);
        command.arg(format!("-fentry-point={}", request.entry_point));
    }
    command.args(request.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
    command.args(request.optimize.then_some("-O")).args(request.debug_info.then_some("-g"));
    interpret(finish(command.args(["-fshader-stage=compute", "-"]), request.text)?)
}

/// glslc (2023.2 to 2026.3 at least) crashes where it should report an error in assembly. It has
/// the same assembler as `spirv-as`, which can say what is wrong.
fn assembler_log(text: &str) -> String {
    match finish(Command::new("spirv-as").args(["-o", "-", "-"]), text) {
        Ok(output) if !output.status.success() => {
            String::from_utf8_lossy(&output.stderr).trim_start_matches("error: ").to_owned()
        }
        Ok(_) => "`glslc` refuses assembly that `spirv-as` takes; try a newer one".to_owned(),
        Err(_) => "`glslc` gives no reason; install `spirv-as` (SPIRV-Tools) to get one".to_owned(),
    }
}

fn finish(command: &mut Command, input: &str) -> Result<process::Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(not_started)?;
    let stdin = child.stdin.take();
    let output = thread::scope(|scope| {
        // If glslc stops reading, its own log says why.
        let feed = || stdin.map(|mut stdin| stdin.write_all(input.as_bytes()));
        let feeder = thread::Builder::new().spawn_scoped(scope, feed);
        feeder.and(child.wait_with_output())
    });
    output.map_err(not_started)
}

fn interpret(output: process::Output) -> Result<Output> {
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        NoCompiler,
        "`glslc` failed ({}); try a newer one. {log}",
        output.status
    );
    let words = output.status.success().then(|| binary::words(&output.stdout)).transpose();
    Ok(Output { words: words.map_err(|e| e.context("the output of `glslc`"))?, log })
}

fn not_started(cause: io::Error) -> Error {
    error!(
        NoCompiler,
        "cannot run `glslc` to compile the shader: {cause}; install it (the package `glslc` or \
         `shaderc`, or the Vulkan SDK), build vkrun with the `shaderc` feature, or give SPIR-V"
    )
}

struct TemporaryFile(PathBuf);

impl TemporaryFile {
    fn new(text: &str) -> Result<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("vkrun-{}-{count}-{time}.spvasm", process::id());
        let path = std::env::temp_dir().join(name);
        let mut file = fs::File::create_new(&path).map_err(|e| Error::io("create", &path, &e))?;
        let owner = Self(path);
        file.write_all(text.as_bytes()).map_err(|e| Error::io("write", &owner.0, &e))?;
        Ok(owner)
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
