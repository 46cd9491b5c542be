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
    error::{Result, ensure},
    spirv::binary::{self, NEWEST_MINOR},
};

/// glslang's extensions for the other stages.
const OTHER_STAGES: [&str; 13] = [
    "vert", "frag", "geom", "tesc", "tese", "mesh", "task", "rgen", "rint", "rahit", "rchit",
    "rmiss", "rcall",
];

/// Settings for compiling GLSL, HLSL and SPIR-V assembly.
///
/// With the `shaderc` feature it compiles in this process. Otherwise it runs `glslc` from the
/// `PATH`, or `spirv-as` for assembly. Both ways give the same errors. Warnings go to `log`, or
/// follow the errors if there are any.
///
/// `glslc` is stopped after two minutes, and on Linux at 4 GiB of memory. In this process nothing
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
    target: Option<Version>,
    include_dirs: Vec<PathBuf>,
    cache_dir: Option<PathBuf>,
}

impl Compiler {
    /// No macros, no optimisation, no debug information and no cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// Defines a macro. The last value for a name wins.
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
    /// 1.6 for a shader that needs it; for HLSL it is 1.3. A kernel is compiled again if its device
    /// needs an older one.
    #[must_use]
    pub fn target(mut self, version: Version) -> Self {
        self.target = Some(version);
        self
    }

    /// The HLSL function to compile, `main` by default. Other languages ignore it.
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

    /// Loads a file. SPIR-V is known by its contents, HLSL by `.hlsl` and assembly by `.spvasm`;
    /// any other text is taken for GLSL.
    ///
    /// # Errors
    /// If the file cannot be read, and as for [`source`](Self::source) and [`Shader::from_spirv`].
    pub fn file(&self, path: impl AsRef<Path>) -> Result<Shader> {
        let path = path.as_ref();
        let (bytes, shown) = (source::read(path)?, path.display());
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let language = Language::of(path);
        if binary::is_spirv(&bytes)
            || extension == "spv"
            || language.is_none() && bytes.contains(&0)
        {
            let shader = binary::words(&bytes)
                .and_then(|words| Shader::new(&name, words, ShaderOrigin::Spirv));
            return shader.map_err(|e| e.context(format!("`{shown}`")));
        }
        ensure!(
            !OTHER_STAGES.contains(&extension.as_str()),
            InvalidShader,
            "`{shown}` is not a compute shader: `.{extension}` stands for another stage"
        );
        self.compile(
            &name,
            language.unwrap_or(Language::Glsl),
            SourceFile::from_bytes(path, &bytes)?,
        )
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
        let source = Source::new(language, file, &self.include_dirs)?;
        let options =
            CompileOptions { minor: self.target.map(Version::minor), ..self.options.clone() };
        let compilation = Compilation::new(source, options, self.cache_dir.as_deref());
        let words = compilation.words()?;
        let origin = match language {
            Language::Assembly => ShaderOrigin::Spirv,
            Language::Glsl | Language::Hlsl => ShaderOrigin::Source(Box::new(compilation)),
        };
        Shader::new(name, words, origin).map_err(|e| e.context(shown))
    }
}
