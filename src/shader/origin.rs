//! The source behind a shader, which can be compiled again for a device, through the disk cache.

use std::{collections::HashMap, path::Path, sync::Arc};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Code, Shader,
    source::{self, Options, Source, binary},
};
use crate::{device::Version, disk_cache::DiskCache, error::Result};

const CACHE_BYTES: u64 = 64 << 20;

/// The older version of SPIR-V, if any, and whether there is debug information.
type Adaptation = (Option<Version>, bool);

/// What a shader was compiled from.
pub(super) struct Origin {
    source: Source,
    options: Options,
    cache: Option<DiskCache>,
    adapted: Mutex<HashMap<Adaptation, Arc<Code>>>,
}

impl Origin {
    pub fn new(source: Source, options: Options, cache_dir: Option<&Path>) -> Self {
        let cache = cache_dir.map(|dir| DiskCache::new(dir.join("shaders"), CACHE_BYTES));
        Self { source, options, cache, adapted: Mutex::default() }
    }

    /// The SPIR-V as it was asked for.
    pub fn words(&self) -> Result<Vec<u32>> {
        self.words_with(&self.options)
    }

    /// The code for an older version of SPIR-V or with debug information, if that is another.
    pub fn adapt(
        &self,
        name: &str,
        older: Option<Version>,
        debug_info: bool,
    ) -> Result<Option<Arc<Code>>> {
        let key = (older, debug_info || self.options.debug_info);
        if key == (None, self.options.debug_info) {
            return Ok(None);
        }
        if let Some(code) = self.adapted.lock().get(&key) {
            return Ok(Some(code.clone()));
        }
        let minor = older.map(Version::minor).or(self.options.minor);
        let options = Options { minor, debug_info: key.1, ..self.options.clone() };
        let code = Shader::new(name, self.words_with(&options)?, None)?.code;
        Ok(Some(self.adapted.lock().entry(key).or_insert(code).clone()))
    }

    fn words_with(&self, options: &Options) -> Result<Vec<u32>> {
        let Some(cache) = &self.cache else { return self.compile(options) };
        let (crate_version, compiler) = (env!("CARGO_PKG_VERSION"), source::compiler_identity()?);
        let key = format!("{crate_version} {compiler} {}", self.source.hash(options));
        let key = xxh3_128(key.as_bytes());
        if let Some(words) = cache.get(key).and_then(|bytes| binary::words(&bytes).ok()) {
            return Ok(words);
        }
        let words = self.compile(options)?;
        cache.put(key, &binary::bytes(&words));
        Ok(words)
    }

    fn compile(&self, options: &Options) -> Result<Vec<u32>> {
        log::debug!("compiling `{}`", self.source.files[0].name);
        let (words, warnings) = self.source.compile(options)?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Compiler, DeviceKind, Language, PhysicalDevice};

    fn device(vulkan_minor: u32) -> PhysicalDevice {
        let mut device = PhysicalDevice::made_up("card", DeviceKind::Discrete);
        device.api_version = Version::new(1, vulkan_minor);
        device
    }

    #[test]
    fn source_is_compiled_again_only_where_a_device_or_debugging_needs_it() {
        let newest = Compiler::new().target(Version::new(1, 6));
        let shader = newest.source(Language::Glsl, "a", "#version 450\nvoid main() {}").unwrap();
        let adapt = |minor, debug_info| shader.for_device(&device(minor), debug_info).unwrap();
        assert!(Arc::ptr_eq(&adapt(3, false).code, &shader.code));
        assert_eq!(adapt(2, false).version(), Version::new(1, 5));
        assert_eq!(adapt(3, true).version(), Version::new(1, 6));
        assert_ne!(adapt(3, true).hash(), shader.hash());
        assert!(Arc::ptr_eq(&adapt(2, true).code, &adapt(2, true).code));
    }
}
