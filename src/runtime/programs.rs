//! Compiles kernels for an adapter, and keeps them in memory and on disk.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{Hash, Hasher},
    sync::{Arc, Weak},
};

use parking_lot::RwLock;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Adapter, sanitize::Unchecked};
use crate::{
    debug::{CallSite, ValidationMode},
    disk_cache::DiskCache,
    error::{Result, error},
    plan::{
        grid,
        kernel_names::KernelIdentity,
        signature::{BindingOptions, Signature},
    },
    raw::{self, PipelineOptions, PipelineSource},
    scalar::Scalar,
    shader::{EntryPoint, Shader, Specialization},
    spirv::fixup::freeze::freeze,
};

/// The bound on the pipelines kept on disk.
const DISK_BYTES: u64 = 256 << 20;

/// All that a kernel's maker chooses, besides the shader.
#[derive(Clone, Debug, Default)]
pub(crate) struct KernelOptions {
    pub name: Option<String>,
    pub entry_point: Option<String>,
    pub constants: Vec<(String, Scalar)>,
    pub bindings: BindingOptions,
    pub pipeline: PipelineOptions,
    /// For a shader that has been instrumented in another way.
    pub skips_sanitizer: bool,
}

impl KernelOptions {
    pub(crate) fn specialize(&self, entry: &EntryPoint) -> Result<Specialization> {
        entry.specialize(&Vec::from_iter(self.constants.iter().map(|(name, it)| (&**name, *it))))
    }

    pub(crate) fn kernel_name(&self, shader: &Shader) -> String {
        match (&self.name, shader.entry_points()) {
            (Some(name), _) => name.clone(),
            (None, [_]) => shader.name().to_owned(),
            (None, _) => {
                format!("{}:{}", shader.name(), self.entry_point.as_deref().unwrap_or("main"))
            }
        }
    }

    fn key(&self, shader: &Shader, debug_info: bool) -> u128 {
        let Self { name, entry_point, constants, bindings, pipeline, skips_sanitizer } = self;
        let mut hasher = Xxh3Default::new();
        (shader.identity(debug_info), shader.name()).hash(&mut hasher);
        (name, entry_point, bindings, pipeline, skips_sanitizer).hash(&mut hasher);
        for (name, value) in constants {
            let bits = match *value {
                Scalar::Bool(value) => value.into(),
                Scalar::Int(value) => value,
                Scalar::Float(value) => value.to_bits().into(),
            };
            (name, std::mem::discriminant(value), bits).hash(&mut hasher);
        }
        hasher.digest128()
    }
}

/// A compiled kernel.
pub(crate) struct Program {
    pub pipeline: Arc<raw::Pipeline>,
    pub signature: Signature,
    pub specialization: Specialization,
    pub shader: Shader,
}

/// An adapter's compiled kernels.
#[derive(Default)]
pub(super) struct Programs {
    by_options: RwLock<HashMap<u128, Arc<Program>>>,
    /// Some of the same kernels, under keys that are cheaper to make than their options.
    by_key: RwLock<BTreeMap<u128, Weak<Program>>>,
}

impl Programs {
    /// Forgets the kernels that nobody holds.
    pub(super) fn trim(&self) {
        self.by_options.write().retain(|_, program| Arc::strong_count(program) > 1);
        self.by_key.write().retain(|_, program| program.strong_count() > 0);
    }
}

impl Adapter {
    /// The kernel that `key` stands for. `build` makes it the first time, and again after a trim.
    #[inline]
    pub(crate) fn keyed_program(
        &self,
        key: u128,
        build: impl FnOnce() -> Result<Arc<Program>>,
    ) -> Result<Arc<Program>> {
        let programs = &self.0.programs.by_key;
        if let Some(program) = programs.read().get(&key).and_then(Weak::upgrade) {
            return Ok(program);
        }
        let program = build()?;
        programs.write().insert(key, Arc::downgrade(&program));
        Ok(program)
    }

    /// Whether findings are to name the lines of shaders.
    fn wants_debug_info(&self) -> bool {
        self.validation_modes().instruments_shaders() || !self.sanitizer_modes().is_empty()
    }

    /// The cached kernel, or a new one. Threads that race for one may each compile it.
    ///
    /// # Safety
    ///
    /// The shader must be valid SPIR-V for Vulkan.
    pub(crate) unsafe fn program(
        &self,
        shader: &Shader,
        options: &KernelOptions,
    ) -> Result<Arc<Program>> {
        self.device().alive()?;
        let programs = &self.0.programs.by_options;
        let key = options.key(shader, self.wants_debug_info());
        if let Some(program) = programs.read().get(&key) {
            return Ok(program.clone());
        }
        let name = options.kernel_name(shader);
        // SAFETY: the caller's promise.
        let program = unsafe { self.compile(&name, shader, options) }
            .map_err(|error| error.context(format_args!("kernel `{name}`")))?;
        Ok(programs.write().entry(key).or_insert_with(|| Arc::new(program)).clone())
    }

    /// # Safety
    ///
    /// As for [`Self::program`].
    unsafe fn compile(
        &self,
        name: &str,
        shader: &Shader,
        options: &KernelOptions,
    ) -> Result<Program> {
        let device = self.physical_device();
        let debug_info = self.wants_debug_info();
        let shader = shader.for_device(device, debug_info)?;
        shader.requirements().check(device)?;
        let entry = shader.entry_point(options.entry_point.as_deref())?;
        let specialization = options.specialize(entry)?;
        let local_size = specialization.local_size();
        grid::check_workgroup(local_size, specialization.shared_bytes(), device.limits())?;
        let mut pipeline = options.pipeline;
        if shader.requirements().has_cooperative_matrices() {
            pipeline.subgroups =
                pipeline.subgroups.for_matrices(local_size, shader.version(), device)?;
        }
        pipeline.subgroups.check(local_size, device)?;
        let mut signature =
            Signature::new(entry, &specialization, &options.bindings, device.limits())?;

        let site = || CallSite { kernel: Some(name.to_owned()), ..CallSite::default() };
        if self.validation_modes().contains(ValidationMode::Core) {
            // The layer reports invalid SPIR-V but still passes it on, and the driver's compiler
            // may then crash. So the layer checks the module first, before any pipeline is created.
            // SAFETY: the caller's promise.
            let show =
                || unsafe { raw::Pipeline::show_to_layer(self.device(), name, shader.spirv()) };
            let (shown, finding) = self.message_queue().with_call_site(site, show);
            shown?;
            if let Some(finding) = finding {
                return Err(error!(Validation, "{}", finding.summary()));
            }
        }
        let unchecked = Unchecked { name, shader: &shader, entry, specialization: &specialization };
        let sanitized = if options.skips_sanitizer {
            None
        } else {
            self.sanitized(&unchecked, &mut signature)?
        };

        let identity =
            KernelIdentity { spirv_hash: shader.hash(), entry_point: entry.name().into() };
        let source = PipelineSource {
            name,
            identity: options.name.is_none().then_some(&identity),
            spirv: sanitized.as_deref().unwrap_or(shader.spirv()),
            entry_point: entry.name(),
            constants: specialization.constants(),
            signature: &signature,
            options: pipeline,
        };
        let mut spirv = self.instrumented(&source)?;
        if self.device().workarounds().freeze_constants {
            spirv = freeze(&spirv, source.constants)?.into();
        }
        let source = PipelineSource { spirv: &spirv, ..source };
        // SAFETY: the caller's promise, and the checks above.
        let build = || unsafe { self.pipeline(&source, options.key(&shader, debug_info)) };
        let pipeline = Arc::new(self.message_queue().with_call_site(site, build).0?);
        Ok(Program { pipeline, signature, specialization, shader })
    }

    /// Each pipeline has a cache file of its own. A program then reads only what it uses, and
    /// processes never overwrite each other's entries.
    ///
    /// # Safety
    ///
    /// As for [`raw::Pipeline::new`].
    unsafe fn pipeline(
        &self,
        source: &PipelineSource<'_>,
        kernel_key: u128,
    ) -> Result<raw::Pipeline> {
        let device = self.device();
        let Some(dir) = self.cache_dir() else {
            // SAFETY: the caller's promise.
            return unsafe { raw::Pipeline::new(device, source, None) };
        };
        let (disk, info) = (DiskCache::new(dir.join("pipelines"), DISK_BYTES), device.info());
        let mut hasher = Xxh3Default::new();
        (kernel_key, info.vendor_id(), info.device_id(), info.pipeline_cache_uuid)
            .hash(&mut hasher);
        (info.driver_name(), info.driver_version(), device.is_robust()).hash(&mut hasher);
        hasher.write(self.validation_modes().to_string().as_bytes());
        self.sanitizer_modes().hash(&mut hasher);
        let key = hasher.digest128();

        let stored = disk.get(key);
        // SAFETY: the key names this device and driver, and the checksum shows that the data is
        // intact.
        let cache = unsafe { raw::PipelineCache::new(device, stored.as_deref().unwrap_or(&[])) }?;
        // SAFETY: the caller's promise.
        let pipeline = unsafe { raw::Pipeline::new(device, source, Some(&cache)) }?;
        if stored.is_none() {
            match cache.data() {
                Ok(data) => disk.put(key, &data),
                Err(error) => log::debug!("kernel `{}` is not cached: {error}", source.name),
            }
        }
        Ok(pipeline)
    }
}
