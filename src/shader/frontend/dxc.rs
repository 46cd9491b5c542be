//! Compiling HLSL through Microsoft's `dxc` program.

use std::{path::PathBuf, sync::OnceLock};

use super::{
    CompileOptions, Compiled, DEFAULT_MINOR, Frontend,
    file_tree::{self, Program},
    glslang::explicitly_bound,
};
use crate::{
    error::Result,
    shader::source::{Language, Source, SourceFile},
    spirv::{fixup::registers, sections::Sections},
};

static DXC: Program = Program {
    name: "dxc",
    version_flag: "--version",
    cure: "to compile HLSL with DXC, install the Vulkan SDK or a release from \
           https://github.com/microsoft/DirectXShaderCompiler, and put its `bin` folder on the \
           PATH",
    version: OnceLock::new(),
};

pub(super) struct Dxc;

impl Frontend for Dxc {
    fn identity(&self) -> Result<&'static str> {
        DXC.version()
    }

    fn read_dependencies(
        &self,
        language: Language,
        main: SourceFile,
        include_dirs: &[PathBuf],
    ) -> Result<Source> {
        file_tree::read_all(language, main, include_dirs, |_| Vec::new())
    }

    fn compile(&self, source: &Source, options: &CompileOptions) -> Result<Compiled> {
        options.check_names()?;
        // DXC takes the version of SPIR-V from that of Vulkan.
        let environment = match options.minor.unwrap_or(DEFAULT_MINOR) {
            ..3 => "-fspv-target-env=vulkan1.0",
            3 | 4 => "-fspv-target-env=vulkan1.1",
            5 => "-fspv-target-env=vulkan1.2",
            _ => "-fspv-target-env=vulkan1.3",
        };
        let entry_point = options.entry_point.as_deref().unwrap_or("main");
        let mut arguments = vec!["-spirv", environment, "-T", "cs_6_6", "-E", entry_point];
        arguments.push(if options.optimize { "-O3" } else { "-O0" });
        arguments.extend(options.debug_info.then_some("-fspv-debug=line"));
        // The flag also makes `half` 16 bits wide, so only source that names such types gets it.
        arguments.extend(source.text.contains("16_t").then_some("-enable-16bit-types"));
        let mut arguments = Vec::from_iter(arguments.into_iter().map(String::from));
        for (name, value) in &options.defines {
            arguments.extend(["-D".into(), format!("{name}={value}")]);
        }
        arguments.push("-Fo".into());
        let Compiled { words, warnings } = DXC.compile(source, arguments, options.debug_info)?;
        let mut module = Sections::new(&words)?;
        registers::separate(&mut module, &explicitly_bound(&source.text));
        Ok(Compiled { words: module.words(), warnings })
    }
}
