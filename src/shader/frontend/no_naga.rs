//! Stands in for the WGSL compiler in a build without the `wgsl` feature.

use std::path::PathBuf;

use super::{CompileOptions, Compiled, Frontend};
use crate::{
    error::{Result, error},
    shader::source::{Language, Source, SourceFile},
};

pub(super) struct Naga;

impl Frontend for Naga {
    fn identity(&self) -> Result<&'static str> {
        Ok("none")
    }

    fn read_dependencies(&self, _: Language, main: SourceFile, _: &[PathBuf]) -> Result<Source> {
        Ok(Source::of_one_file(Language::Wgsl, main))
    }

    fn compile(&self, _: &Source, _: &CompileOptions) -> Result<Compiled> {
        Err(error!(NoCompiler, "to compile WGSL, build vkrun with the feature `wgsl`"))
    }
}
