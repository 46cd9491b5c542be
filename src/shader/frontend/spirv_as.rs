//! Assembling through SPIRV-Tools' `spirv-as` program, or failing that through `glslc`.

use std::{io::Write, path::PathBuf, process::Command, sync::OnceLock};

use super::{
    CompileOptions, Compiled, Frontend, assembly,
    child::{self, LIMITS},
    diagnostics::CompilerOutput,
    glslc::{self, Glslc},
};
use crate::{
    error::{Error, Result},
    shader::source::{Language, Source, SourceFile},
    spirv::binary,
    temp_file::TempFile,
};

pub(super) struct SpirvAs;

impl Frontend for SpirvAs {
    fn identity(&self) -> Result<&'static str> {
        static VERSION: OnceLock<Option<String>> = OnceLock::new();
        let version = VERSION.get_or_init(|| {
            let output = child::run(Command::new("spirv-as").arg("--version"), "", LIMITS).ok()?;
            Some(String::from_utf8_lossy(&output.stdout).into_owned())
        });
        version.as_deref().map_or_else(|| Glslc.identity(), Ok)
    }

    fn read_dependencies(&self, _: Language, main: SourceFile, _: &[PathBuf]) -> Result<Source> {
        Ok(Source::of_one_file(Language::Assembly, main))
    }

    fn compile(&self, source: &Source, options: &CompileOptions) -> Result<Compiled> {
        assembly::finish(run(&source.text)?, source, options)
    }
}

/// If `spirv-as` fails, `glslc` is tried, because it may be the newer of the two, or the only one
/// that is installed.
fn run(text: &str) -> Result<CompilerOutput> {
    let refusal = match child::run(Command::new("spirv-as").args(["-o", "-", "-"]), text, LIMITS) {
        Ok(output) if output.status.success() => {
            let words = binary::words(&output.stdout);
            let words = words.map_err(|e| e.context("the output of `spirv-as`"))?;
            return Ok(CompilerOutput { words: Some(words), log: String::new() });
        }
        Ok(output) => Ok(String::from_utf8_lossy(&output.stderr).replacen("error: ", "", 1)),
        Err(cause) => Err(cause),
    };
    // glslc knows assembly only by a file's extension.
    let second_try = temporary_source(text).and_then(|file| glslc::assemble(file.path()));
    let log = match (second_try, refusal) {
        (Ok(Some(output)), _) => return Ok(output),
        (_, Ok(log)) => log,
        (Ok(None), Err(cause)) => format!(
            "`glslc` assembles only SPIR-V 1.0 and reports no errors, and `spirv-as` does not run \
             ({cause}); install it (SPIRV-Tools)"
        ),
        (Err(error), Err(_)) => return Err(error),
    };
    Ok(CompilerOutput { words: None, log })
}

fn temporary_source(text: &str) -> Result<TempFile> {
    let folder = std::env::temp_dir();
    let (source, mut file) = TempFile::new(&folder, "vkrun", "spvasm")
        .map_err(|e| Error::io("create a file in", &folder, &e))?;
    file.write_all(text.as_bytes()).map_err(|e| Error::io("write", source.path(), &e))?;
    Ok(source)
}
