//! The compilers that turn source text into SPIR-V, each in a file of its own.
//!
//! | Front end | Languages | When it is used |
//! | --- | --- | --- |
//! | `shaderc` | GLSL, HLSL and assembly | With the `shaderc` feature |
//! | `glslc` | GLSL and HLSL | Otherwise |
//! | `spirv_as` | Assembly | Otherwise |
//! | `dxc` | HLSL | On request |
//! | `slangc` | Slang | Always |
//! | `naga` | WGSL | With the `wgsl` feature |
//!
//! The first two are both built on glslang, and share [`glslang`]. `dxc` and `slangc` find a
//! source's files themselves, and share [`file_tree`].

mod assembly;
mod child;
mod diagnostics;
mod dxc;
mod file_tree;
mod glslang;
#[cfg(not(feature = "shaderc"))]
mod glslc;
mod includes;
#[cfg_attr(not(with_naga), path = "no_naga.rs")]
pub(super) mod naga;
#[cfg(feature = "shaderc")]
mod shaderc;
mod slangc;
#[cfg(not(feature = "shaderc"))]
mod spirv_as;

use std::{collections::BTreeMap, path::PathBuf};

use super::source::{Language, Source, SourceFile};
use crate::error::{Result, ensure};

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
pub(crate) fn choose(language: Language, options: &CompileOptions) -> &'static dyn Frontend {
    match language {
        Language::Wgsl => &self::naga::Naga,
        Language::Slang => &slangc::Slangc,
        Language::Hlsl if options.dxc => &dxc::Dxc,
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
    /// The function to compile, in the languages that can have several.
    pub entry_point: Option<String>,
    /// Whether DXC compiles HLSL.
    pub dxc: bool,
}

impl CompileOptions {
    /// The compiler pastes defines into the source, so a stray character would move every line.
    fn check_names(&self) -> Result<()> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        for (name, value) in &self.defines {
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
        let entry_point = self.entry_point.as_deref().unwrap_or("main");
        ensure!(
            is_name(entry_point),
            InvalidArgument,
            "`{}` is not a name for an entry point",
            entry_point.escape_debug()
        );
        Ok(())
    }
}

/// The result of a compilation that succeeded.
pub(crate) struct Compiled {
    pub words: Vec<u32>,
    pub warnings: Vec<String>,
}
