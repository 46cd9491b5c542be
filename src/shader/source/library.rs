//! Compiling in this process, through the `shaderc` crate.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::{LazyLock, OnceLock},
};

use shaderc::{
    CompileOptions, Compiler, OptimizationLevel, ShaderKind, SourceLanguage, SpirvVersion::*,
    TargetEnv,
};

use super::{Language, Output, Request, includes::label};
use crate::error::{Error, Result, error};

/// Tells one compiler from another, for the cache. The library has no version of its own, so it
/// is known by the files that hold its code.
pub(crate) fn identity() -> Result<&'static str> {
    static IDENTITY: OnceLock<String> = OnceLock::new();
    let describe = |path: &PathBuf| {
        let file = fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()));
        format!("{} {file:?}\n", path.display())
    };
    Ok(IDENTITY.get_or_init(|| files().iter().map(describe).collect()))
}

/// Its shared libraries where the system lists them, and else the program that it is linked into.
fn files() -> BTreeSet<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let named = |prefix: &'static str| {
        let paths = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
        paths.filter(move |path| {
            path.file_name().unwrap_or_default().to_string_lossy().starts_with(prefix)
        })
    };
    let program = std::env::current_exe().ok().filter(|_| named("libshaderc").next().is_none());
    // The optimiser's library is left out: whether it is listed depends on the drivers in use.
    let shared = ["libshaderc", "libglslang"].into_iter().flat_map(named);
    shared.map(PathBuf::from).chain(program).collect()
}

pub(super) fn run(request: &Request) -> Result<Output> {
    // glslang keeps its tables of built-ins only while a compiler lives, and they are slow to make.
    static COMPILER: LazyLock<shaderc::Result<Compiler>> = LazyLock::new(Compiler::new);
    let compiler = COMPILER.as_ref().map_err(not_started)?;
    let options = options(request)?;
    let result = match request.language {
        Language::Assembly => compiler.assemble(request.text, Some(&options)),
        Language::Glsl | Language::Hlsl => {
            let entry =
                if request.language == Language::Hlsl { request.entry_point } else { "main" };
            let kind = ShaderKind::Compute;
            compiler.compile_into_spirv(request.text, kind, &label(0), entry, Some(&options))
        }
    };
    match result {
        Ok(done) => {
            Ok(Output { words: Some(done.as_binary().to_vec()), log: done.get_warning_messages() })
        }
        Err(
            shaderc::Error::CompilationError(_, log)
            | shaderc::Error::InvalidAssembly(log)
            | shaderc::Error::InternalError(log),
        ) => Ok(Output { words: None, log }),
        Err(other) => Ok(Output { words: None, log: other.to_string() }),
    }
}

fn options(request: &Request) -> Result<CompileOptions<'static>> {
    let mut options = CompileOptions::new().map_err(|cause| not_started(&cause))?;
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
