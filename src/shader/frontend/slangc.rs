//! Compiling Slang through its `slangc` program.

use std::{path::PathBuf, sync::OnceLock};

use super::{
    CompileOptions, Compiled, DEFAULT_MINOR, Frontend,
    file_tree::{self, Program},
};
use crate::{
    error::Result,
    shader::source::{Language, Source, SourceFile},
};

static SLANGC: Program = Program {
    name: "slangc",
    version_flag: "-v",
    cure: "to compile Slang, install the Vulkan SDK or a release from \
           https://github.com/shader-slang/slang, and put its `bin` folder on the PATH",
    version: OnceLock::new(),
};

pub(super) struct Slangc;

impl Frontend for Slangc {
    fn identity(&self) -> Result<&'static str> {
        SLANGC.version()
    }

    fn read_dependencies(
        &self,
        language: Language,
        main: SourceFile,
        include_dirs: &[PathBuf],
    ) -> Result<Source> {
        file_tree::read_all(language, main, include_dirs, imports)
    }

    fn compile(&self, source: &Source, options: &CompileOptions) -> Result<Compiled> {
        options.check_names()?;
        let profile = format!("spirv_1_{}", options.minor.unwrap_or(DEFAULT_MINOR));
        let mut arguments = vec!["-target", "spirv", "-profile", &profile];
        arguments.push("-fvk-use-entrypoint-name");
        arguments.push(if options.optimize { "-O2" } else { "-O0" });
        // This level has the lines, and keeps the names through the optimiser.
        arguments.push("-g1");
        arguments.extend(["-lang", "slang"]);
        let mut arguments = Vec::from_iter(arguments.into_iter().map(String::from));
        arguments.extend(options.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
        arguments.push("-o".into());
        SLANGC.compile(source, arguments, options.debug_info)
    }
}

/// The files that `import`, `__include` and `implementing` may name. A module `a.b_c` is the file
/// `a/b_c.slang` or `a/b-c.slang`.
fn imports(code: &str) -> Vec<String> {
    let mut files = Vec::new();
    for statement in code.split(';') {
        let words = Vec::from_iter(statement.split(|c: char| c.is_whitespace() || c == '"'));
        let is_keyword =
            |it: &&str| matches!(*it, "import" | "__import" | "__include" | "implementing");
        let Some(keyword) = words.iter().rposition(is_keyword) else { continue };
        let name = match statement.trim_end().strip_suffix('"') {
            Some(quoted) => quoted.rsplit('"').next().unwrap_or_default().to_owned(),
            None => words[keyword + 1..].concat().replace('.', "/"),
        };
        let name = name.trim_end_matches(".slang");
        files.extend([name, &name.replace('_', "-")].map(|name| format!("{name}.slang")));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_import_is_found() {
        let code =
            "#define A\n__exported import a.b_c;\n__include \"../d e.slang\"; int important;";
        assert_eq!(imports(code), ["a/b_c.slang", "a/b-c.slang", "../d e.slang", "../d e.slang"]);
    }
}
