//! Making shaders from files and source text.

use std::path::{Path, PathBuf};

use super::{
    Language, Shader,
    frontend::CompileOptions,
    origin::{Compilation, ShaderOrigin},
    source::{self, Source, SourceFile},
};
use crate::{
    device::Version,
    error::{Error, ErrorKind, Result, SourceLocation, ensure},
    spirv::binary::{self, NEWEST_MINOR},
};

/// glslang's extensions for the other stages.
const OTHER_STAGES: [&str; 13] = [
    "vert", "frag", "geom", "tesc", "tese", "mesh", "task", "rgen", "rint", "rahit", "rchit",
    "rmiss", "rcall",
];

/// The longest line of source that an error quotes.
const MAX_QUOTED_BYTES: usize = 240;

/// Settings for compiling GLSL, HLSL, WGSL, Slang and SPIR-V assembly.
///
/// With the `shaderc` feature it compiles GLSL, HLSL and assembly in this process. Otherwise it runs
/// `glslc` or `spirv-as` from the `PATH`. Both ways give the same errors. WGSL needs the `wgsl`
/// feature, and Slang `slangc`. Warnings go to `log`, or follow the errors if there are any.
///
/// A program is stopped after two minutes, and on Linux at 4 GiB of memory. In this process nothing
/// can stop the compiler, so give it only source that you trust.
///
/// ```no_run
/// let compiler = vkrun::Compiler::new().define("T", "float").include_dir("include");
/// let shader = compiler.file("saxpy.comp")?;
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[doc(alias = "nvrtc")]
pub struct Compiler {
    options: CompileOptions,
    language: Option<Language>,
    target: Option<Version>,
    include_dirs: Vec<PathBuf>,
    cache_dir: Option<PathBuf>,
}

impl Compiler {
    /// No macros, no optimisation, no debug information and no cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// Defines a macro, or in WGSL sets an `override`. The last value for a name wins.
    #[must_use]
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.defines.insert(name.into(), value.to_string());
        self
    }

    /// Adds a folder to search for includes. `#include "name"` looks beside the file first.
    #[must_use]
    pub fn include_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(dir.into());
        self
    }

    /// Whether to run the SPIR-V optimiser. The shader keeps its names, and the bindings and
    /// constants that it does not use. Drivers optimise too, so this seldom changes the speed.
    #[must_use]
    pub fn optimize(mut self, optimize: bool) -> Self {
        self.options.optimize = optimize;
        self
    }

    /// Whether the SPIR-V carries the source and its lines, for debuggers and validation messages.
    #[must_use]
    pub fn debug_info(mut self, debug_info: bool) -> Self {
        self.options.debug_info = debug_info;
        self
    }

    /// The version of SPIR-V to make. The default is 1.5, which every supported device takes, or
    /// 1.6 for a shader that needs it; for HLSL it is 1.3, and for WGSL at most 1.4. A kernel is compiled again if its device
    /// needs an older one.
    #[must_use]
    pub fn target(mut self, version: Version) -> Self {
        self.target = Some(version);
        self
    }

    /// The language of the source files, in place of the one that their extensions stand for.
    #[must_use]
    pub fn language(mut self, language: Language) -> Self {
        self.language = Some(language);
        self
    }

    /// Whether HLSL is compiled by `dxc` from the `PATH`, which knows all of the language, and not
    /// by glslang.
    #[must_use]
    pub fn dxc(mut self, dxc: bool) -> Self {
        self.options.dxc = dxc;
        self
    }

    /// The HLSL function to compile, `main` by default. In WGSL it leaves the other entry points out,
    /// with the `override`s that only they use. Other languages ignore it.
    #[must_use]
    pub fn entry_point(mut self, name: impl Into<String>) -> Self {
        self.options.entry_point = Some(name.into());
        self
    }

    /// Keeps up to 64 MiB of compiled shaders in `shaders` under this folder, for later runs.
    /// Processes can share it, and a folder that cannot be written only costs the time.
    #[must_use]
    pub fn cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(dir.into());
        self
    }

    /// Loads a file. SPIR-V is known by its contents, and a language by the extensions `.hlsl`,
    /// `.wgsl`, `.slang` and `.spvasm`; any other text is taken for GLSL.
    ///
    /// # Errors
    /// If the file cannot be read, and as for [`source`](Self::source) and [`Shader::from_spirv`].
    pub fn file(&self, path: impl AsRef<Path>) -> Result<Shader> {
        let path = path.as_ref();
        let (bytes, shown) = (source::read(path)?, path.display());
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let language = self.language_of(path);
        if binary::is_spirv(&bytes)
            || extension == "spv" && language.is_none()
            || language.is_none() && bytes.contains(&0)
        {
            let shader = binary::words(&bytes)
                .and_then(|words| Shader::new(&name, words, ShaderOrigin::Spirv));
            return shader.map_err(|e| e.context(format!("`{shown}`")));
        }
        ensure!(
            language.is_some() || !OTHER_STAGES.contains(&extension.as_str()),
            InvalidShader,
            "`{shown}` is not a compute shader: `.{extension}` stands for another stage"
        );
        self.compile(
            &name,
            language.unwrap_or(Language::Glsl),
            SourceFile::from_bytes(path, &bytes)?,
        )
    }

    /// The files that [`file`](Self::file) would read: this one, and all that it includes or imports.
    /// It needs no compiler, and works on source that does not compile.
    ///
    /// # Errors
    /// If one of them cannot be read.
    pub fn dependencies(&self, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        let bytes = source::read(path)?;
        if binary::is_spirv(&bytes) {
            return Ok(vec![path.to_owned()]);
        }
        let language = self.language_of(path).unwrap_or(Language::Glsl);
        let main = SourceFile::from_bytes(path, &bytes)?;
        let source = Source::new(language, main, &self.include_dirs, &self.options)?;
        Ok(source.files.into_iter().filter_map(|file| file.path).collect())
    }

    fn language_of(&self, path: &Path) -> Option<Language> {
        self.language.or_else(|| Language::from_path(path))
    }

    /// Compiles text. `name` names the shader, and stands for the file in errors.
    ///
    /// # Errors
    /// [`Compile`](crate::ErrorKind::Compile), with the [file and line](crate::Error::location), if
    /// the text is wrong; [`NoCompiler`](crate::ErrorKind::NoCompiler) if there is no compiler.
    pub fn source(&self, language: Language, name: &str, text: &str) -> Result<Shader> {
        self.compile(name, language, SourceFile::new(name.to_owned(), None, text)?)
    }

    fn compile(&self, name: &str, language: Language, file: SourceFile) -> Result<Shader> {
        if let Some(target) = self.target {
            ensure!(
                target.major() == 1 && target.minor() <= NEWEST_MINOR,
                InvalidArgument,
                "there is no SPIR-V {target}; the versions are 1.0 to 1.{NEWEST_MINOR}"
            );
        }
        let shown = format!("`{}`", file.name);
        let source = Source::new(language, file, &self.include_dirs, &self.options)?;
        let options =
            CompileOptions { minor: self.target.map(Version::minor), ..self.options.clone() };
        // naga is about as quick as the cache, and its version cannot be known here.
        let cache_dir = self.cache_dir.as_deref().filter(|_| language != Language::Wgsl);
        let compilation = Compilation::new(source, options, cache_dir);
        let words = compilation.words().map_err(|error| explained(error, compilation.source()))?;
        let origin = match language {
            Language::Assembly => ShaderOrigin::Spirv,
            _ => ShaderOrigin::Source(Box::new(compilation)),
        };
        Shader::new(name, words, origin).map_err(|e| e.context(shown))
    }
}

/// A compiler's error, with the source's line below its first line, and any hint at its end.
fn explained(error: Error, source: &Source) -> Error {
    if error.kind() != ErrorKind::Compile {
        return error;
    }
    let mut text = error.to_string();
    // slangc and dxc quote the line themselves.
    let is_quoted = |line: &str| text.lines().skip(1).any(|it| it.ends_with(line.trim()));
    if let Some(at) = error.location()
        && text.starts_with(&format!("{at}:"))
        && let Some(line) = line_at(at, source).filter(|line| !is_quoted(line))
    {
        text.insert_str(
            text.find('\n').unwrap_or(text.len()),
            &format!("\n{} | {line}", at.line()),
        );
    }
    if let Some(hint) = source.language.hint(&source.files[0].text) {
        text += &format!("\nhint: {hint}");
    }
    error.location().cloned().into_iter().fold(Error::new(ErrorKind::Compile, text), Error::at)
}

/// None if the line is not fit to show, or if `#line` may have changed the numbers.
fn line_at<'a>(at: &SourceLocation, source: &'a Source) -> Option<&'a str> {
    let renumbers = |line: &str| {
        line.split_once('#').is_some_and(|(_, rest)| rest.trim_start().starts_with("line"))
    };
    let file = source.files.iter().find(|file| file.name == at.file())?;
    let line = file.text.lines().nth(at.line().checked_sub(1)? as usize)?.trim_end();
    let is_fit = (1..=MAX_QUOTED_BYTES).contains(&line.len())
        && !line.contains(|c: char| c.is_control() && c != '\t');
    (is_fit && !source.files.iter().any(|file| file.text.lines().any(renumbers))).then_some(line)
}
