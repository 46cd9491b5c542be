//! Compiling in this process, through the `shaderc` crate.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::{LazyLock, OnceLock},
};

use shaderc::{
    CompilationArtifact, Compiler, EnvVersion, OptimizationLevel, ShaderKind, SourceLanguage,
    SpirvVersion::*, TargetEnv,
};

use super::{
    CompileOptions, Compiled, Frontend, assembly,
    diagnostics::CompilerOutput,
    glslang::{self, Request},
    includes,
};
use crate::{
    error::{Error, Result, error},
    shader::source::{Language, Source, SourceFile},
};

pub(super) struct Shaderc;

impl Frontend for Shaderc {
    /// The library reports no version, so it is identified by the paths, sizes and modification
    /// times of the files that hold its code.
    fn identity(&self) -> Result<&'static str> {
        static IDENTITY: OnceLock<String> = OnceLock::new();
        let describe = |path: &PathBuf| {
            let file = fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()));
            format!("{} {file:?}\n", path.display())
        };
        Ok(IDENTITY.get_or_init(|| files().iter().map(describe).collect()))
    }

    fn read_dependencies(
        &self,
        language: Language,
        main: SourceFile,
        include_dirs: &[PathBuf],
    ) -> Result<Source> {
        match language {
            Language::Assembly => Ok(Source::of_one_file(Language::Assembly, main)),
            _ => includes::expand(language, main, include_dirs),
        }
    }

    fn compile(&self, source: &Source, options: &CompileOptions) -> Result<Compiled> {
        match source.language {
            Language::Assembly => assembly::finish(assemble(&source.text)?, source, options),
            _ => glslang::compile(source, options, run),
        }
    }
}

/// Its shared libraries where the system lists them, and else the file that it is linked into,
/// which may be a plug-in of another program.
fn files() -> BTreeSet<PathBuf> {
    fn path_in(line: &str) -> Option<&Path> {
        Some(Path::new(&line[line.find('/')?..]))
    }
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let named = |prefix: &'static str| {
        maps.lines().filter_map(path_in).filter(move |path| {
            path.file_name().unwrap_or_default().to_string_lossy().starts_with(prefix)
        })
    };
    let holds_this_code = |line: &&str| {
        let mut bounds =
            line.split(['-', ' ']).map(|it| usize::from_str_radix(it, 16).unwrap_or(0));
        let range = bounds.next().unwrap_or(0)..bounds.next().unwrap_or(0);
        range.contains(&(files as *const ()).addr())
    };
    let own = maps.lines().find(holds_this_code).and_then(path_in).map(PathBuf::from);
    let program = own.or_else(|| std::env::current_exe().ok());
    let program = program.filter(|_| named("libshaderc").next().is_none());
    // The optimiser's library is left out: whether it is listed depends on the drivers in use.
    let shared = ["libshaderc", "libglslang"].into_iter().flat_map(named);
    shared.map(PathBuf::from).chain(program).collect()
}

fn compiler() -> Result<&'static Compiler> {
    // glslang keeps its tables of built-ins only while a compiler lives, and they are slow to make.
    static COMPILER: LazyLock<shaderc::Result<Compiler>> = LazyLock::new(Compiler::new);
    COMPILER.as_ref().map_err(not_started)
}

fn run(request: &Request) -> Result<CompilerOutput> {
    let (compiler, options) = (compiler()?, options(request)?);
    let entry = if request.language == Language::Hlsl { request.entry_point } else { "main" };
    let (kind, name) = (ShaderKind::Compute, includes::label(0));
    Ok(output(compiler.compile_into_spirv(request.text, kind, &name, entry, Some(&options))))
}

/// The newest target takes the instructions of every version.
fn assemble(text: &str) -> Result<CompilerOutput> {
    let mut options = shaderc::CompileOptions::new().map_err(|cause| not_started(&cause))?;
    options.set_target_env(TargetEnv::Vulkan, EnvVersion::Vulkan1_3 as u32);
    Ok(output(compiler()?.assemble(text, Some(&options))))
}

fn output(result: shaderc::Result<CompilationArtifact>) -> CompilerOutput {
    match result {
        Ok(done) => CompilerOutput {
            words: Some(done.as_binary().to_vec()),
            log: done.get_warning_messages(),
        },
        Err(
            shaderc::Error::CompilationError(_, log)
            | shaderc::Error::InvalidAssembly(log)
            | shaderc::Error::InternalError(log),
        ) => CompilerOutput { words: None, log },
        Err(other) => CompilerOutput { words: None, log: other.to_string() },
    }
}

fn options(request: &Request) -> Result<shaderc::CompileOptions<'static>> {
    let mut options = shaderc::CompileOptions::new().map_err(|cause| not_started(&cause))?;
    options.set_target_env(TargetEnv::Vulkan, 1 << 22 | request.vulkan_minor() << 12);
    options.set_target_spirv([V1_0, V1_1, V1_2, V1_3, V1_4, V1_5, V1_6][request.minor as usize]);
    if request.language == Language::Hlsl {
        options.set_source_language(SourceLanguage::HLSL);
        options.set_auto_bind_uniforms(true);
    }
    for (name, value) in request.defines {
        options.add_macro_definition(name, Some(value));
    }
    if request.debug_info {
        options.set_generate_debug_info();
    }
    if request.optimize {
        options.set_optimization_level(OptimizationLevel::Performance);
    }
    Ok(options)
}

fn not_started(cause: &shaderc::Error) -> Error {
    error!(NoCompiler, "cannot start shaderc: {cause}")
}
