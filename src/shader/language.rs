//! The source languages, and how a file's is told.

use std::{fmt, path::Path, str::FromStr};

use crate::error::{Error, Result, error, list};

/// A language that shaders are written in. It parses from the names `glsl`, `hlsl`, `spvasm`,
/// `wgsl` and `slang`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// GLSL for Vulkan.
    Glsl,
    /// HLSL, as far as glslang reads it, or through [DXC](crate::Compiler::dxc).
    Hlsl,
    /// SPIR-V assembly, as `spirv-dis` writes it.
    Assembly,
    /// WebGPU's language. It needs the feature `wgsl`.
    Wgsl,
    /// Slang. It needs `slangc` on the `PATH`.
    Slang,
}

impl Language {
    const ALL: [Self; 5] = [Self::Glsl, Self::Hlsl, Self::Wgsl, Self::Slang, Self::Assembly];

    /// The language that the file's extension stands for, in any letter case.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_ascii_lowercase().to_str()? {
            "comp" => Some(Self::Glsl),
            extension => extension.parse().ok(),
        }
    }

    /// Its name, which is also the extension of its files.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Glsl => "glsl",
            Self::Hlsl => "hlsl",
            Self::Assembly => "spvasm",
            Self::Wgsl => "wgsl",
            Self::Slang => "slang",
        }
    }

    /// For text that has failed to compile in this language: advice, if it seems to be in another.
    pub(crate) fn hint(self, text: &str) -> Option<String> {
        // Each is how a compute shader declares itself in that language.
        let signs = [
            ("@workgroup_size", Self::Wgsl),
            ("[shader(", Self::Slang),
            ("[numthreads", Self::Hlsl),
            ("local_size_x", Self::Glsl),
            ("OpEntryPoint", Self::Assembly),
        ];
        let code = text.lines().map(|line| line.split("//").next().unwrap_or_default());
        let code: String = code.flat_map(str::split_whitespace).collect();
        let found = Vec::from_iter(signs.iter().filter(|it| code.contains(it.0)).map(|it| it.1));
        let is_slang_as_hlsl = self == Self::Slang && found.contains(&Self::Hlsl);
        let likely = found.first().filter(|_| !found.contains(&self) && !is_slang_as_hlsl)?;
        let name = likely.name();
        Some(format!(
            "this was compiled as {self}, but it looks like {likely}; name the file *.{name}, or \
             set the language (--language {name})"
        ))
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Glsl => "GLSL",
            Self::Hlsl => "HLSL",
            Self::Assembly => "SPIR-V assembly",
            Self::Wgsl => "WGSL",
            Self::Slang => "Slang",
        })
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| {
            let all = list(Self::ALL.map(Self::name));
            error!(InvalidArgument, "`{text}` is not a language; the languages are {all}")
        })
    }
}
