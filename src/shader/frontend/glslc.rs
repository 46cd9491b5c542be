//! Compiling through shaderc's `glslc` program.

use std::{
    io,
    path::{Path, PathBuf},
    process::{self, Command},
    sync::OnceLock,
};

use super::{
    CompileOptions, Compiled, Frontend,
    child::{self, ChildLimits, LIMITS},
    diagnostics::CompilerOutput,
    glslang::{self, Request},
    includes,
};
use crate::{
    error::{Bytes, Error, Result, ensure, error},
    shader::source::{Language, Source, SourceFile},
    spirv::binary,
};

const CURE: &str = "check the source's macros and sizes, or compile it yourself and give SPIR-V";

pub(super) struct Glslc;

impl Frontend for Glslc {
    fn identity(&self) -> Result<&'static str> {
        static IDENTITY: OnceLock<String> = OnceLock::new();
        if let Some(known) = IDENTITY.get() {
            return Ok(known);
        }
        let output = finish(Command::new("glslc").arg("--version"), "", LIMITS)?;
        Ok(IDENTITY.get_or_init(|| String::from_utf8_lossy(&output.stdout).into_owned()))
    }

    fn read_dependencies(
        &self,
        language: Language,
        main: SourceFile,
        include_dirs: &[PathBuf],
    ) -> Result<Source> {
        includes::expand(language, main, include_dirs)
    }

    fn compile(&self, source: &Source, options: &CompileOptions) -> Result<Compiled> {
        glslang::compile(source, options, run)
    }
}

fn run(request: &Request) -> Result<CompilerOutput> {
    let mut command = Command::new("glslc");
    command.arg(format!("--target-env=vulkan1.{}", request.vulkan_minor()));
    command.arg(format!("--target-spv=spv1.{}", request.minor)).args(["-o", "-"]);
    if request.language == Language::Hlsl {
        command.args(["-x", "hlsl", "-fauto-bind-uniforms"]);
        command.arg(format!("-fentry-point={}", request.entry_point));
    }
    command.args(request.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
    command.args(request.optimize.then_some("-O")).args(request.debug_info.then_some("-g"));
    interpret(finish(command.args(["-fshader-stage=compute", "-"]), request.text, LIMITS)?)
}

/// Assembles a `.spvasm` file, or gives `None`. glslc (2023.2 to 2026.3 at least) assembles only
/// for Vulkan 1.0, whatever its target, and crashes where it should report an error.
pub(super) fn assemble(path: &Path) -> Result<Option<CompilerOutput>> {
    let output = finish(Command::new("glslc").args(["-o", "-"]).arg(path), "", LIMITS)?;
    output.status.success().then(|| interpret(output)).transpose()
}

fn finish(command: &mut Command, input: &str, limits: ChildLimits) -> Result<process::Output> {
    child::run(command, input, limits).map_err(|cause| match cause.kind() {
        io::ErrorKind::TimedOut => {
            error!(Compile, "`glslc` did not finish in {} s; {CURE}", limits.time.as_secs())
        }
        io::ErrorKind::ArgumentListTooLong => error!(
            InvalidArgument,
            "the macros are too long for the command line of `glslc`; define them in the source"
        ),
        _ => not_started(cause),
    })
}

fn interpret(output: process::Output) -> Result<CompilerOutput> {
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(
        output.status.code() != Some(1) || !log.is_empty(),
        Compile,
        "`glslc` gave up without a reason, as it does when it needs more than its {} of memory; \
         {CURE}",
        Bytes(LIMITS.memory_bytes)
    );
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        NoCompiler,
        "`glslc` crashed ({}); try a newer one, or source that nests less deeply. {log}",
        output.status
    );
    let words = output.status.success().then(|| binary::words(&output.stdout)).transpose();
    Ok(CompilerOutput { words: words.map_err(|e| e.context("the output of `glslc`"))?, log })
}

fn not_started(cause: io::Error) -> Error {
    error!(
        NoCompiler,
        "cannot run `glslc` to compile the shader: {cause}; install it (the package `glslc` or \
         `shaderc`, or the Vulkan SDK), build vkrun with the `shaderc` feature, or give SPIR-V"
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::ErrorKind;

    /// Compiles a `main` whose macros double `seed` so many times.
    fn compile_doubled(seed: &str, times: u32, limits: ChildLimits) -> Error {
        let macros: String =
            (1..=times).map(|i| format!("#define M{i} M{0} M{0}\n", i - 1)).collect();
        let text =
            format!("#version 450\n#define M0 {seed}\n{macros}void main() {{ int n; M{times} }}");
        let mut command = Command::new("glslc");
        command.args(["-fshader-stage=compute", "-o", "-", "-"]);
        finish(&mut command, &text, limits).and_then(interpret).err().unwrap()
    }

    #[test]
    fn a_source_that_takes_for_ever_is_given_up() {
        let error = compile_doubled("", 40, ChildLimits { time: Duration::ZERO, ..LIMITS });
        assert_eq!(error.kind(), ErrorKind::Compile);
        assert!(error.to_string().contains("did not finish"), "{error}");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_source_that_takes_too_much_memory_is_given_up() {
        let error = compile_doubled("n++;", 20, ChildLimits { memory_bytes: 64 << 20, ..LIMITS });
        assert_eq!(error.kind(), ErrorKind::Compile);
        assert!(error.to_string().contains("of memory"), "{error}");
    }

    #[test]
    fn only_the_start_of_a_long_log_is_kept() {
        let limits = ChildLimits { output_bytes: 7, ..LIMITS };
        let output = finish(Command::new("glslc").arg("--help"), "", limits).unwrap();
        assert_eq!((output.status.success(), output.stdout.len()), (true, 7));
    }
}
