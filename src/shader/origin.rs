//! Where a shader came from. One from source can be compiled again, through the disk cache.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_128;

use super::{
    frontend::{self, CompileOptions, Compiled},
    source::Source,
};
use crate::{device::Version, disk_cache::DiskCache, error::Result, spirv::binary};

const CACHE_BYTES: u64 = 64 << 20;

/// Raise this when vkrun changes what it makes of a compiler's output, or how it stores that.
const CACHE_REVISION: u32 = 4;

pub(super) enum ShaderOrigin {
    /// SPIR-V or its assembly, which every device gets as it is.
    Spirv,
    BuiltIn,
    Source(Box<Compilation>),
}

/// A source with the settings that it is compiled with.
pub(super) struct Compilation {
    source: Source,
    options: CompileOptions,
    cache: Option<DiskCache>,
}

impl Compilation {
    pub fn new(source: Source, options: CompileOptions, cache_dir: Option<&Path>) -> Self {
        let cache = cache_dir.map(|dir| DiskCache::new(dir.join("shaders"), CACHE_BYTES));
        Self { source, options, cache }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn has_debug_info(&self) -> bool {
        self.options.debug_info
    }

    /// A hash that identifies the SPIR-V with debug information, computed without compiling it.
    pub fn hash_with_debug_info(&self) -> u128 {
        self.source.hash(&CompileOptions { debug_info: true, ..self.options.clone() })
    }

    /// The SPIR-V as it was asked for.
    pub fn words(&self) -> Result<Vec<u32>> {
        let Compiled { words, warnings } = self.compile_with(&self.options)?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(words)
    }

    /// The SPIR-V in an older version, or with debug information added. Its warnings are not
    /// logged again.
    pub fn words_for(&self, older: Option<Version>, debug_info: bool) -> Result<Vec<u32>> {
        let minor = older.map(Version::minor).or(self.options.minor);
        let debug_info = debug_info || self.options.debug_info;
        Ok(self.compile_with(&CompileOptions { minor, debug_info, ..self.options.clone() })?.words)
    }

    fn compile_with(&self, options: &CompileOptions) -> Result<Compiled> {
        let Some(cache) = &self.cache else { return self.compile(options) };
        let crate_version = env!("CARGO_PKG_VERSION");
        let compiler = frontend::choose(self.source.language, options).identity()?;
        let source = self.source.hash(options);
        // The warnings name the files.
        let names = Vec::from_iter(self.source.files.iter().map(|file| &file.name));
        let key = format!("{crate_version} {CACHE_REVISION} {compiler} {source} {names:?}");
        let key = xxh3_128(key.as_bytes());
        if let Some(compiled) = cache.get(key).as_deref().and_then(decode) {
            return Ok(compiled);
        }
        let compiled = self.compile(options)?;
        cache.put(key, &encode(&compiled));
        Ok(compiled)
    }

    fn compile(&self, options: &CompileOptions) -> Result<Compiled> {
        log::debug!("compiling `{}`", self.source.files[0].name);
        self.source.compile(options)
    }
}

/// A cache entry is the length of the warnings, the warnings with a NUL after each, and the SPIR-V.
fn encode(Compiled { words, warnings }: &Compiled) -> Vec<u8> {
    let text = String::from_iter(warnings.iter().flat_map(|warning| [warning, "\0"]));
    [&(text.len() as u64).to_le_bytes(), text.as_bytes(), &binary::bytes(words)].concat()
}

fn decode(entry: &[u8]) -> Option<Compiled> {
    let (len, rest) = entry.split_first_chunk()?;
    let (text, spirv) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
    let warnings = str::from_utf8(text).ok()?.split_terminator('\0').map(String::from).collect();
    Some(Compiled { words: binary::words(spirv).ok()?, warnings })
}
