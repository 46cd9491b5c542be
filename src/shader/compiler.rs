//! Making shaders from files and source text.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Code, Language, Shader,
    source::{self, File, NEWEST_MINOR, Options, Source, binary},
};
use crate::{
    device::Version,
    disk_cache::DiskCache,
    error::{Result, ensure},
};

const CACHE_BYTES: u64 = 64 << 20;

/// glslang's extensions for the other stages.
const OTHER_STAGES: [&str; 13] = [
    "vert", "frag", "geom", "tesc", "tese", "mesh", "task", "rgen", "rint", "rahit", "rchit",
    "rmiss", "rcall",
];

/// Settings for compiling GLSL, HLSL and SPIR-V assembly.
///
/// With the `shaderc` feature it compiles in this process, and otherwise through `glslc` on the
/// `PATH`. Both give the same errors. Warnings go to `log`.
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
pub struct Compiler {
    options: Options,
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
            let shader = binary::words(&bytes).and_then(|words| Shader::new(&name, words, None));
            return shader.map_err(|e| e.context(format!("`{shown}`")));
        }
        ensure!(
            !OTHER_STAGES.contains(&extension.as_str()),
            InvalidShader,
            "`{shown}` is not a compute shader: `.{extension}` stands for another stage"
        );
        self.compile(&name, language.unwrap_or(Language::Glsl), File::from_bytes(path, &bytes)?)
    }

    /// Compiles text. `name` names the shader, and stands for the file in errors.
    ///
    /// # Errors
    /// [`Compile`](crate::ErrorKind::Compile), with the [file and line](crate::Error::location), if
    /// the text is wrong; [`NoCompiler`](crate::ErrorKind::NoCompiler) if there is no compiler.
    pub fn source(&self, language: Language, name: &str, text: &str) -> Result<Shader> {
        self.compile(name, language, File::new(name.to_owned(), None, text)?)
    }

    fn compile(&self, name: &str, language: Language, file: File) -> Result<Shader> {
        if let Some(target) = self.target {
            ensure!(
                target.major() == 1 && target.minor() <= NEWEST_MINOR,
                InvalidArgument,
                "there is no SPIR-V {target}; the versions are 1.0 to 1.{NEWEST_MINOR}"
            );
        }
        let origin = Origin {
            source: Source::new(language, file, &self.include_dirs)?,
            options: Options { minor: self.target.map(Version::minor), ..self.options.clone() },
            cache: (self.cache_dir.as_ref())
                .map(|dir| DiskCache::new(dir.join("shaders"), CACHE_BYTES)),
            adapted: Mutex::default(),
        };
        let (words, file) = (origin.words(&origin.options)?, origin.source.files[0].name.clone());
        let origin = (language != Language::Assembly).then_some(origin);
        Shader::new(name, words, origin).map_err(|e| e.context(format!("`{file}`")))
    }
}

/// The older version of SPIR-V, if any, and whether there is debug information.
type Adaptation = (Option<Version>, bool);

/// What a shader was compiled from.
pub(super) struct Origin {
    source: Source,
    options: Options,
    cache: Option<DiskCache>,
    adapted: Mutex<HashMap<Adaptation, Arc<Code>>>,
}

impl Origin {
    /// The code for an older version of SPIR-V or with debug information, if that is another.
    pub fn adapt(
        &self,
        name: &str,
        older: Option<Version>,
        debug_info: bool,
    ) -> Result<Option<Arc<Code>>> {
        let key = (older, debug_info || self.options.debug_info);
        if key == (None, self.options.debug_info) {
            return Ok(None);
        }
        if let Some(code) = self.adapted.lock().get(&key) {
            return Ok(Some(code.clone()));
        }
        let minor = older.map(Version::minor).or(self.options.minor);
        let options = Options { minor, debug_info: key.1, ..self.options.clone() };
        let code = Shader::new(name, self.words(&options)?, None)?.code;
        Ok(Some(self.adapted.lock().entry(key).or_insert(code).clone()))
    }

    fn words(&self, options: &Options) -> Result<Vec<u32>> {
        let Some(cache) = &self.cache else { return self.compile(options) };
        let (crate_version, compiler) = (env!("CARGO_PKG_VERSION"), source::compiler_identity()?);
        let key = format!("{crate_version} {compiler} {}", self.source.hash(options));
        let key = xxh3_128(key.as_bytes());
        if let Some(words) = cache.get(key).and_then(|bytes| binary::words(&bytes).ok()) {
            return Ok(words);
        }
        let words = self.compile(options)?;
        cache.put(key, &binary::bytes(&words));
        Ok(words)
    }

    fn compile(&self, options: &Options) -> Result<Vec<u32>> {
        log::debug!("compiling `{}`", self.source.files[0].name);
        let (words, warnings) = self.source.compile(options)?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::{DeviceKind, PhysicalDevice};

    fn device(vulkan_minor: u32) -> PhysicalDevice {
        let mut device = PhysicalDevice::made_up("card", DeviceKind::Discrete);
        device.api_version = Version::new(1, vulkan_minor);
        device
    }

    #[test]
    fn source_is_compiled_again_only_where_a_device_or_debugging_needs_it() {
        let newest = Compiler::new().target(Version::new(1, 6));
        let shader = newest.source(Language::Glsl, "a", "#version 450\nvoid main() {}").unwrap();
        let adapt = |minor, debug_info| shader.for_device(&device(minor), debug_info).unwrap();
        assert!(Arc::ptr_eq(&adapt(3, false).code, &shader.code));
        assert_eq!(adapt(2, false).version(), Version::new(1, 5));
        assert_eq!(adapt(3, true).version(), Version::new(1, 6));
        assert_ne!(adapt(3, true).hash(), shader.hash());
        assert!(Arc::ptr_eq(&adapt(2, true).code, &adapt(2, true).code));
    }
}
