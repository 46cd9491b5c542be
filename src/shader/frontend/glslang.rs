//! Compiling GLSL and HLSL with glslang, whether it runs as `glslc` or inside this process.

use std::collections::{BTreeMap, HashSet};

use super::{
    CompileOptions, Compiled, DEFAULT_MINOR,
    diagnostics::{self, CompilerOutput},
    includes,
};
use crate::{
    error::{Error, Result, SourceLocation, ensure, error},
    shader::source::{Language, Source},
    spirv::{
        binary::NEWEST_MINOR,
        fixup::{debug_info, registers, unused},
        sections::Sections,
    },
};

/// For HLSL, older glslang writes `BufferBlock`s, which SPIR-V 1.4 and later forbid.
const HLSL_MINOR: u32 = 3;

/// One run of glslang.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub language: Language,
    pub text: &'a str,
    pub defines: &'a BTreeMap<String, String>,
    pub entry_point: &'a str,
    /// The version to make is SPIR-V 1.`minor`.
    pub minor: u32,
    pub optimize: bool,
    pub debug_info: bool,
}

impl Request<'_> {
    /// The oldest Vulkan 1.x that takes this version of SPIR-V.
    pub fn vulkan_minor(&self) -> u32 {
        [0, 1, 1, 1, 2, 2, 3][self.minor as usize]
    }
}

/// Runs glslang through `run`, up to three times, and applies the fix-ups to its output.
pub(super) fn compile(
    source: &Source,
    options: &CompileOptions,
    run: fn(&Request) -> Result<CompilerOutput>,
) -> Result<Compiled> {
    options.check_names()?;
    let is_hlsl = source.language == Language::Hlsl;
    if !is_hlsl {
        check_version(source)?;
    }
    let mut request = Request {
        language: source.language,
        text: &source.text,
        defines: &options.defines,
        entry_point: options.entry_point.as_deref().unwrap_or("main"),
        minor: options.minor.unwrap_or(if is_hlsl { HLSL_MINOR } else { DEFAULT_MINOR }),
        optimize: false,
        // Without it, the optimiser strips every name.
        debug_info: options.debug_info || options.optimize,
    };
    let attempt = |request: Request| interpret(run(&request)?, source, request.entry_point);
    let mut first = attempt(request);
    let wants_newer = |error: &Error| error.to_string().contains("targeted SPIR-V version");
    if options.minor.is_none() && first.as_ref().is_err_and(wants_newer) {
        request.minor = NEWEST_MINOR;
        first = attempt(request);
    }
    let Compiled { words, warnings } = first?;
    let mut module = Sections::new(&words)?;
    if options.optimize {
        let optimized = attempt(Request { optimize: true, ..request })?;
        module = unused::restore(Sections::new(&optimized.words)?, &module);
    }
    if is_hlsl {
        registers::separate(&mut module, &explicitly_bound(&source.text));
    }
    if options.debug_info {
        let files = source.files.iter().enumerate();
        let files = files.map(|(index, it)| (includes::label(index), (&*it.name, &*it.text)));
        debug_info::name_files(&mut module, &files.collect());
    } else {
        debug_info::strip(&mut module);
    }
    Ok(Compiled { words: module.words(), warnings })
}

fn interpret(output: CompilerOutput, source: &Source, entry_point: &str) -> Result<Compiled> {
    // For a missing HLSL function, glslang only warns, and makes an empty one.
    ensure!(
        !output.log.contains("Entry point not found"),
        Compile,
        "`{}` has no function `{entry_point}`; name its entry point",
        source.files[0].name
    );
    diagnostics::interpret(output, source)
}

/// The words in each declaration that has a `vk::binding`, among which is the declared name. The
/// SPIR-V does not say where a number came from.
pub(super) fn explicitly_bound(text: &str) -> HashSet<String> {
    let code = includes::without_comments(text);
    let declarations = code.split([';', '{']).filter_map(|it| it.split_once("vk::binding"));
    let after_attributes = declarations.filter_map(|(_, rest)| Some(rest.split_once("]]")?.1));
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    after_attributes.flat_map(|it| it.split(|c| !is_in_name(c))).map(String::from).collect()
}

/// Given too old a version, or none, glslang writes all its built-ins to standard output.
fn check_version(source: &Source) -> Result<()> {
    if includes::version(&source.text).is_some_and(|version| version >= 310) {
        return Ok(());
    }
    let location = SourceLocation::new(&*source.files[0].name, 1);
    let what = "a compute shader begins with `#version 450`, or another version that has them";
    Err(error!(Compile, "{location}: {what}").at(location))
}
