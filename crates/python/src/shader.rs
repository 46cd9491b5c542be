//! Compiling shaders, which needs no device.

use std::path::PathBuf;

use pyo3::{prelude::*, types::PyBytes};
use vkrun::{Compiler, Language, Result};

use crate::{call::call, convert::Bytes};

/// The fields of `vkrun._shader.Options`.
#[derive(FromPyObject)]
struct Options {
    language: Option<String>,
    entry: Option<String>,
    define: Vec<(String, String)>,
    include: Vec<PathBuf>,
    dxc: bool,
}

impl Options {
    fn language(&self) -> Result<Option<Language>> {
        self.language.as_deref().map(str::parse).transpose()
    }

    /// The SPIR-V always has its source, so that findings quote it after it has been pickled.
    fn compiler(&self) -> Result<Compiler> {
        let mut compiler = Compiler::new().debug_info(true).dxc(self.dxc);
        compiler = vkrun::user_cache_dir().into_iter().fold(compiler, Compiler::cache_dir);
        compiler = self.language()?.into_iter().fold(compiler, Compiler::language);
        compiler = self.entry.iter().fold(compiler, Compiler::entry_point);
        compiler = self.include.iter().fold(compiler, Compiler::include_dir);
        Ok(self.define.iter().fold(compiler, |it, (name, value)| it.define(name, value)))
    }
}

#[pyclass(frozen, module = "vkrun._native")]
pub struct Shader(pub vkrun::Shader);

#[pymethods]
impl Shader {
    #[staticmethod]
    fn from_file(py: Python<'_>, path: PathBuf, name: &str, options: Options) -> PyResult<Self> {
        call(py, || Ok(Self(options.compiler()?.file(path)?.named(name))))
    }

    #[staticmethod]
    fn from_source(py: Python<'_>, text: &str, name: &str, options: Options) -> PyResult<Self> {
        call(py, || {
            let language = options.language()?.unwrap_or(Language::Glsl);
            options.compiler()?.source(language, name, text).map(Self)
        })
    }

    #[staticmethod]
    fn from_spirv(py: Python<'_>, code: Bytes, name: &str) -> PyResult<Self> {
        // Parsing reads the words more than once, so it gets a copy that no other thread can
        // change.
        let code = code.get().to_vec();
        call(py, || Ok(Self(vkrun::Shader::from_spirv(&code)?.named(name))))
    }

    /// The file itself, and all that it includes.
    #[staticmethod]
    fn dependencies(py: Python<'_>, path: PathBuf, options: Options) -> PyResult<Vec<PathBuf>> {
        call(py, || options.compiler()?.dependencies(path))
    }

    fn spirv<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, bytemuck::cast_slice(self.0.spirv()))
    }
}
