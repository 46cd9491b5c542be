//! Where a shader came from. One from source can be compiled again, through the disk cache.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_128;

use super::{
    frontend::{self, CompileOptions, Compiled},
    source::Source,
};
use crate::{device::Version, disk_cache::DiskCache, error::Result, spirv::binary};

const CACHE_BYTES: u64 = 64 << 20;

/// Raise this when vkrun changes what it makes of a compiler's output.
const CACHE_REVISION: u32 = 3;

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

    /// What comes from the cache has no warnings.
    fn compile_with(&self, options: &CompileOptions) -> Result<Compiled> {
        let Some(cache) = &self.cache else { return self.compile(options) };
        let crate_version = env!("CARGO_PKG_VERSION");
        let compiler = frontend::choose(self.source.language, options).identity()?;
        let source = self.source.hash(options);
        let key =
            xxh3_128(format!("{crate_version} {CACHE_REVISION} {compiler} {source}").as_bytes());
        if let Some(words) = cache.get(key).and_then(|bytes| binary::words(&bytes).ok()) {
            return Ok(Compiled { words, warnings: Vec::new() });
        }
        let compiled = self.compile(options)?;
        cache.put(key, &binary::bytes(&compiled.words));
        Ok(compiled)
    }

    fn compile(&self, options: &CompileOptions) -> Result<Compiled> {
        log::debug!("compiling `{}`", self.source.files[0].name);
        self.source.compile(options)
    }
}
