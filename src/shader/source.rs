//! A shader's source text, and the files that it was read from.

use std::{
    fmt::Display,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::Xxh3;

use super::frontend::{self, CompileOptions, Compiled};
pub(super) use super::language::Language;
use crate::{
    error::{Bytes, Error, Result, SourceLocation, ensure, error},
    spirv::binary::MAX_BYTES,
};

/// A shader's text with its includes in place. What is hashed is exactly what is compiled, and a
/// later compilation needs no file.
#[derive(Debug)]
pub(crate) struct Source {
    pub language: Language,
    /// The main file, then those that it includes.
    pub files: Vec<SourceFile>,
    pub text: String,
    /// For a compiler that looks the files up itself: the folders that it searches, as absolute
    /// paths.
    pub search_dirs: Vec<PathBuf>,
}

impl Source {
    pub fn new(
        language: Language,
        main: SourceFile,
        include_dirs: &[PathBuf],
        options: &CompileOptions,
    ) -> Result<Self> {
        frontend::choose(language, options).read_dependencies(language, main, include_dirs)
    }

    /// A source that includes nothing.
    pub fn of_one_file(language: Language, main: SourceFile) -> Self {
        Self { language, text: main.text.clone(), files: vec![main], search_dirs: Vec::new() }
    }

    pub fn compile(&self, options: &CompileOptions) -> Result<Compiled> {
        frontend::choose(self.language, options).compile(self, options)
    }

    /// A hash of all that affects the SPIR-V, except the compiler. It is the same on every machine.
    pub fn hash(&self, options: &CompileOptions) -> u128 {
        let CompileOptions { defines, optimize, debug_info, minor, entry_point, dxc: _ } = options;
        let settings = format!("1 {} {optimize} {debug_info} {minor:?}", self.language as u8);
        let fixed = [&settings, entry_point.as_deref().unwrap_or_default(), &self.text];
        let defines = defines.iter().flat_map(|(name, value)| [name.as_str(), value]);
        // Only debug information holds the files' names and their own text.
        let files = self.files.iter().filter(|_| *debug_info);
        let files = files.flat_map(|file| [file.name.as_str(), &file.text]);
        let mut hasher = Xxh3::new();
        for part in fixed.into_iter().chain(defines).chain(files) {
            hasher.update(part.as_bytes());
            hasher.update(&[0]);
        }
        hasher.digest128()
    }
}

/// A source file, read once.
#[derive(Debug)]
pub(crate) struct SourceFile {
    pub name: String,
    pub path: Option<PathBuf>,
    pub text: String,
}

impl SourceFile {
    /// Drops a byte-order mark and carriage returns, so that they change neither code nor hash.
    pub fn new(name: String, path: Option<PathBuf>, text: &str) -> Result<Self> {
        check_size(&name, text.len())?;
        if let Some(at) = text.find('\0') {
            let location = SourceLocation::new(name, text[..at].matches('\n').count() as u32 + 1);
            let what = "the source contains a NUL character; save it as UTF-8";
            return Err(error!(Compile, "{location}: {what}").at(location));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { name, path, text })
    }

    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
        Self::new(path.display().to_string(), Some(path.into()), &String::from_utf8_lossy(bytes))
    }
}

/// Reads a file of up to [`MAX_BYTES`], whatever size it claims.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io("read", path, &cause))?;
    check_size(path.display(), bytes.len())?;
    Ok(bytes)
}

fn check_size(name: impl Display, bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_BYTES,
        InvalidShader,
        "`{name}` is larger than {}, the most that a shader may have",
        Bytes(MAX_BYTES as u64)
    );
    Ok(())
}
