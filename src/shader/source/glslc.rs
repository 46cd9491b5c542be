//! Compiling through shaderc's `glslc` program.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::{self, Command},
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, SystemTime},
};

use super::{
    Language, Output, Request, binary,
    child::{self, Bounds},
};
use crate::error::{Bytes, Error, Result, ensure, error};

/// A few lines of macros can keep glslang busy for ever.
const BOUNDS: Bounds = Bounds {
    time: Duration::from_secs(120),
    memory_bytes: 4 << 30,
    output_bytes: binary::MAX_BYTES as u64 + 1,
};

const CURE: &str = "check the source's macros and sizes, or compile it yourself and give SPIR-V";

/// Tells one compiler from another, for the cache.
pub(crate) fn identity() -> Result<&'static str> {
    static IDENTITY: OnceLock<String> = OnceLock::new();
    if let Some(known) = IDENTITY.get() {
        return Ok(known);
    }
    let output = finish(Command::new("glslc").arg("--version"), "", BOUNDS)?;
    Ok(IDENTITY.get_or_init(|| String::from_utf8_lossy(&output.stdout).into_owned()))
}

pub(super) fn run(request: &Request) -> Result<Output> {
    let mut command = Command::new("glslc");
    command.arg(format!("--target-env=vulkan1.{}", request.vulkan_minor()));
    command.arg(format!("--target-spv=spv1.{}", request.minor)).args(["-o", "-"]);
    if request.language == Language::Assembly {
        // glslc knows assembly only by a file's extension.
        let file = TemporaryFile::new(request.text)?;
        let output = finish(command.arg(&file.0), "", BOUNDS)?;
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
    interpret(finish(command.args(["-fshader-stage=compute", "-"]), request.text, BOUNDS)?)
}

/// glslc (2023.2 to 2026.3 at least) crashes where it should report an error in assembly. It has
/// the same assembler as `spirv-as`, which can say what is wrong.
fn assembler_log(text: &str) -> String {
    match finish(Command::new("spirv-as").args(["-o", "-", "-"]), text, BOUNDS) {
        Ok(output) if !output.status.success() => {
            String::from_utf8_lossy(&output.stderr).trim_start_matches("error: ").to_owned()
        }
        Ok(_) => "`glslc` refuses assembly that `spirv-as` takes; try a newer one".to_owned(),
        Err(_) => "`glslc` gives no reason; install `spirv-as` (SPIRV-Tools) to get one".to_owned(),
    }
}

fn finish(command: &mut Command, input: &str, bounds: Bounds) -> Result<process::Output> {
    child::run(command, input, bounds).map_err(|cause| match cause.kind() {
        io::ErrorKind::TimedOut => {
            error!(Compile, "`glslc` did not finish in {} s; {CURE}", bounds.time.as_secs())
        }
        io::ErrorKind::ArgumentListTooLong => error!(
            InvalidArgument,
            "the macros are too long for the command line of `glslc`; define them in the source"
        ),
        _ => not_started(cause),
    })
}

fn interpret(output: process::Output) -> Result<Output> {
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(
        output.status.code() != Some(1) || !log.is_empty(),
        Compile,
        "`glslc` gave up without a reason, as it does when it needs more than its {} of memory; \
         {CURE}",
        Bytes(BOUNDS.memory_bytes)
    );
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        NoCompiler,
        "`glslc` crashed ({}); try a newer one, or source that nests less deeply. {log}",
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    /// Compiles a `main` whose macros double `seed` so many times.
    fn compile_doubled(seed: &str, times: u32, bounds: Bounds) -> Error {
        let macros: String =
            (1..=times).map(|i| format!("#define M{i} M{0} M{0}\n", i - 1)).collect();
        let text =
            format!("#version 450\n#define M0 {seed}\n{macros}void main() {{ int n; M{times} }}");
        let mut command = Command::new("glslc");
        command.args(["-fshader-stage=compute", "-o", "-", "-"]);
        finish(&mut command, &text, bounds).and_then(interpret).err().unwrap()
    }

    #[test]
    fn a_source_that_takes_for_ever_is_given_up() {
        let error = compile_doubled("", 40, Bounds { time: Duration::ZERO, ..BOUNDS });
        assert_eq!(error.kind(), ErrorKind::Compile);
        assert!(error.to_string().contains("did not finish"), "{error}");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_source_that_takes_too_much_memory_is_given_up() {
        let error = compile_doubled("n++;", 20, Bounds { memory_bytes: 64 << 20, ..BOUNDS });
        assert_eq!(error.kind(), ErrorKind::Compile);
        assert!(error.to_string().contains("of memory"), "{error}");
    }

    #[test]
    fn only_the_start_of_a_long_log_is_kept() {
        let bounds = Bounds { output_bytes: 7, ..BOUNDS };
        let output = finish(Command::new("glslc").arg("--help"), "", bounds).unwrap();
        assert_eq!((output.status.success(), output.stdout.len()), (true, 7));
    }
}
