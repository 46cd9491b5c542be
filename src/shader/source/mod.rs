//! From source text to SPIR-V.
//!
//! The crate's own `build.rs` compiles this folder too, so it may use nothing of the crate but
//! `error`.

pub(crate) mod binary;
mod build;
#[cfg(not(feature = "shaderc"))]
mod child;
mod debug_info;
mod diagnostics;
mod file;
#[cfg(not(feature = "shaderc"))]
mod glslc;
mod includes;
mod interface;
#[cfg(feature = "shaderc")]
mod library;
mod sections;
mod variants;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::Xxh3;

pub(crate) use self::backend::identity as compiler_identity;
pub use self::build::ShaderBuild;
pub(crate) use self::file::{File, read};
#[cfg(not(feature = "shaderc"))]
use self::glslc as backend;
#[cfg(feature = "shaderc")]
use self::library as backend;
use self::sections::Sections;
use crate::error::{Error, Result, SourceLocation, ensure, error};

/// SPIR-V 1.5 is the newest that every supported device takes.
const DEFAULT_MINOR: u32 = 5;
/// For HLSL, older glslang writes a kind of buffer that later versions forbid.
const HLSL_MINOR: u32 = 3;
pub(crate) const NEWEST_MINOR: u32 = 6;

/// A language that shaders are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// GLSL for Vulkan.
    Glsl,
    /// HLSL, as far as glslang reads it.
    Hlsl,
    /// SPIR-V assembly, as `spirv-dis` writes it.
    Assembly,
}

impl Language {
    /// The language that the file's extension stands for, in any letter case.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "comp" | "glsl" => Some(Self::Glsl),
            "hlsl" => Some(Self::Hlsl),
            "spvasm" => Some(Self::Assembly),
            _ => None,
        }
    }
}

/// Everything but the text that affects the SPIR-V.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub defines: BTreeMap<String, String>,
    pub optimize: bool,
    pub debug_info: bool,
    /// SPIR-V 1.x, if one was asked for.
    pub minor: Option<u32>,
    /// HLSL's function to compile.
    pub entry_point: Option<String>,
}

/// One run of the compiler.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    language: Language,
    text: &'a str,
    defines: &'a BTreeMap<String, String>,
    entry_point: &'a str,
    minor: u32,
    optimize: bool,
    debug_info: bool,
}

impl Request<'_> {
    /// The oldest Vulkan 1.x that takes this version of SPIR-V.
    fn vulkan_minor(&self) -> u32 {
        [0, 1, 1, 1, 2, 2, 3][self.minor as usize]
    }
}

/// What the compiler made, if it succeeded, and what it said.
pub(crate) struct Output {
    words: Option<Vec<u32>>,
    log: String,
}

/// A shader's text with its includes in place. What is hashed is exactly what is compiled, and a
/// later compilation needs no file.
#[derive(Debug)]
pub(crate) struct Source {
    pub language: Language,
    /// The main file, then those that it includes.
    pub files: Vec<File>,
    text: String,
}

impl Source {
    pub fn new(language: Language, main: File, include_dirs: &[PathBuf]) -> Result<Self> {
        let (text, files) = match language {
            Language::Assembly => (main.text.clone(), vec![main]),
            Language::Glsl | Language::Hlsl => includes::expand(main, include_dirs)?,
        };
        Ok(Self { language, files, text })
    }

    /// Stands for what [`compile`](Self::compile) gives. It is the same on every machine.
    pub fn hash(&self, options: &Options) -> u128 {
        let Options { defines, optimize, debug_info, minor, entry_point } = options;
        let settings = format!("1 {} {optimize} {debug_info} {minor:?}", self.language as u8);
        let fixed = [&settings, entry_point.as_deref().unwrap_or_default(), &self.text];
        let defines = defines.iter().flat_map(|(name, value)| [name.as_str(), value]);
        // Only debug information holds the files' names and their own text.
        let files = self.files.iter().filter(|_| *debug_info);
        let files = files.flat_map(|file| [file.name.as_str(), &file.text]);
        let mut hasher = Xxh3::new();
        for part in fixed.into_iter().chain(defines).chain(files) {
            hasher.update(part.as_bytes());
            hasher.update(&[0]);
        }
        hasher.digest128()
    }

    /// The SPIR-V, and the compiler's warnings.
    pub fn compile(&self, options: &Options) -> Result<(Vec<u32>, Vec<String>)> {
        check_names(options)?;
        let mut request = Request {
            language: self.language,
            text: &self.text,
            defines: &options.defines,
            entry_point: options.entry_point.as_deref().unwrap_or("main"),
            minor: options.minor.unwrap_or(match self.language {
                Language::Hlsl => HLSL_MINOR,
                _ => DEFAULT_MINOR,
            }),
            optimize: false,
            // Without it, the optimiser strips every name.
            debug_info: options.debug_info || options.optimize,
        };
        if self.language == Language::Assembly {
            return self.assemble(request, options.minor);
        }
        if self.language == Language::Glsl {
            self.check_version()?;
        }
        let mut first = self.run(request);
        let wants_newer = |error: &Error| error.to_string().contains("targeted SPIR-V version");
        if options.minor.is_none() && first.as_ref().is_err_and(wants_newer) {
            request.minor = NEWEST_MINOR;
            first = self.run(request);
        }
        let (mut module, warnings) = first?;
        if options.optimize {
            let optimized = self.run(Request { optimize: true, ..request })?.0;
            module = interface::restore(optimized, &module);
        }
        if options.debug_info {
            debug_info::name_files(&mut module, &self.files);
        } else {
            debug_info::strip(&mut module);
        }
        Ok((module.words(), warnings))
    }

    /// Given too old a version, or none, glslang writes all its built-ins to standard output.
    fn check_version(&self) -> Result<()> {
        if includes::version(&self.text).is_some_and(|version| version >= 310) {
            return Ok(());
        }
        let location = SourceLocation::new(&*self.files[0].name, 1);
        let what = "a compute shader begins with `#version 450`, or another version that has them";
        Err(error!(Compile, "{location}: {what}").at(location))
    }

    /// Assembly is taken word for word, so its version is only a label in the header.
    fn assemble(&self, request: Request, minor: Option<u32>) -> Result<(Vec<u32>, Vec<String>)> {
        let mut comments = self.text.lines().take_while(|line| line.starts_with(';'));
        let stated =
            comments.find_map(|line| line.strip_prefix("; Version: 1.")?.trim().parse().ok());
        let minor = minor.or(stated.filter(|&minor| minor <= NEWEST_MINOR));
        let output = backend::run(&Request { minor: NEWEST_MINOR, ..request })?;
        let (mut words, warnings) = diagnostics::interpret(output, self)?;
        if let Some(version) = words.get_mut(1) {
            *version = 1 << 16 | minor.unwrap_or(DEFAULT_MINOR) << 8;
        }
        Ok((words, warnings))
    }

    fn run(&self, request: Request) -> Result<(Sections, Vec<String>)> {
        let output = backend::run(&request)?;
        // For a missing HLSL function, glslang only warns, and makes an empty one.
        ensure!(
            !output.log.contains("Entry point not found"),
            Compile,
            "`{}` has no function `{}`; name its entry point",
            self.files[0].name,
            request.entry_point
        );
        let (words, warnings) = diagnostics::interpret(output, self)?;
        Ok((Sections::new(&words)?, warnings))
    }
}

/// The compiler pastes defines into the source, so a stray character would move every line.
fn check_names(options: &Options) -> Result<()> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    for (name, value) in &options.defines {
        let (plain, parameters) = name.split_once('(').unwrap_or((name, ""));
        ensure!(
            is_name(plain) && !parameters.contains(['=', '\n', '\r', '\0']),
            InvalidArgument,
            "`{}` is not a name for a macro",
            name.escape_debug()
        );
        ensure!(
            !value.contains(['\n', '\r', '\0']) && !value.ends_with('\\'),
            InvalidArgument,
            "the value of macro `{name}` must be one line"
        );
    }
    let entry_point = options.entry_point.as_deref().unwrap_or("main");
    ensure!(
        is_name(entry_point),
        InvalidArgument,
        "`{}` is not a name for an entry point",
        entry_point.escape_debug()
    );
    Ok(())
}
