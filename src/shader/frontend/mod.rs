//! The compilers that turn source text into SPIR-V, each in a file of its own.
//!
//! | Front end | Languages | When it is used |
//! | --- | --- | --- |
//! | `shaderc` | GLSL, HLSL and assembly | With the `shaderc` feature |
//! | `glslc` | GLSL and HLSL | Otherwise |
//! | `spirv_as` | Assembly | Otherwise |
//!
//! The first two are both built on glslang, and share [`glslang`].

mod assembly;
#[cfg(not(feature = "shaderc"))]
mod child;
mod diagnostics;
mod glslang;
#[cfg(not(feature = "shaderc"))]
mod glslc;
mod includes;
#[cfg(feature = "shaderc")]
mod shaderc;
#[cfg(not(feature = "shaderc"))]
mod spirv_as;

use std::{collections::BTreeMap, path::PathBuf};

use super::source::{Language, Source, SourceFile};
use crate::error::Result;

/// SPIR-V 1.5 is the newest that every supported device takes.
const DEFAULT_MINOR: u32 = 5;

/// A compiler.
pub(crate) trait Frontend {
    /// Text that differs between builds of the compiler. It is part of the disk cache's key.
    fn identity(&self) -> Result<&'static str>;

    /// Reads every file that `main` depends on. This must work without the compiler, because a
    /// build script uses it to see whether checked-in SPIR-V is current.
    fn read_dependencies(
        &self,
        language: Language,
        main: SourceFile,
        include_dirs: &[PathBuf],
    ) -> Result<Source>;

    /// Compiles what [`Self::read_dependencies`] gave. It reads no file.
    fn compile(&self, source: &Source, options: &CompileOptions) -> Result<Compiled>;
}

/// The front end that this build of the crate has for a language.
pub(crate) fn for_language(language: Language) -> &'static dyn Frontend {
    match language {
        #[cfg(feature = "shaderc")]
        Language::Glsl | Language::Hlsl | Language::Assembly => &self::shaderc::Shaderc,
        #[cfg(not(feature = "shaderc"))]
        Language::Glsl | Language::Hlsl => &glslc::Glslc,
        #[cfg(not(feature = "shaderc"))]
        Language::Assembly => &spirv_as::SpirvAs,
    }
}

/// Everything but the text that affects the SPIR-V.
#[derive(Clone, Debug, Default)]
pub(crate) struct CompileOptions {
    pub defines: BTreeMap<String, String>,
    pub optimize: bool,
    pub debug_info: bool,
    /// SPIR-V 1.x, if one was asked for.
    pub minor: Option<u32>,
    /// HLSL's function to compile.
    pub entry_point: Option<String>,
}

/// The result of a compilation that succeeded.
pub(crate) struct Compiled {
    pub words: Vec<u32>,
    pub warnings: Vec<String>,
}
