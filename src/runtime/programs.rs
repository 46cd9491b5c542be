//! Compiles kernels for an adapter, and keeps them in memory and on disk.

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::Arc,
};

use parking_lot::RwLock;
use xxhash_rust::xxh3::Xxh3Default;

use super::Adapter;
use crate::{
    debug::{Site, ValidationMode},
    device::{Feature, PhysicalDevice},
    disk_cache::DiskCache,
    error::{Result, ensure, error},
    plan::{
        grid,
        signature::{BindingOptions, Signature},
    },
    raw::{self, PipelineOptions, PipelineSource},
    scalar::Scalar,
    shader::{Shader, Specialization},
};

/// The bound on the pipelines kept on disk.
const DISK_BYTES: u64 = 256 << 20;

/// All that a kernel's maker chooses, besides the shader.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub name: Option<String>,
    pub entry_point: Option<String>,
    pub constants: Vec<(String, Scalar)>,
    pub bindings: BindingOptions,
    pub pipeline: PipelineOptions,
}

impl Recipe {
    fn key(&self, shader: &Shader) -> u128 {
        let Self { name, entry_point, constants, bindings, pipeline } = self;
        let mut hasher = Xxh3Default::new();
        let name = name.as_deref().unwrap_or(shader.name());
        (shader.hash(), name, entry_point, bindings, pipeline).hash(&mut hasher);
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
pub(super) struct Programs(RwLock<HashMap<u128, Arc<Program>>>);

impl Programs {
    /// Forgets the kernels that nobody holds.
    pub(super) fn trim(&self) {
        self.0.write().retain(|_, program| Arc::strong_count(program) > 1);
    }
}

impl Adapter {
    /// The cached kernel, or a new one. Threads that race for one may each compile it.
    ///
    /// # Safety
    ///
    /// The shader must be valid SPIR-V for Vulkan.
    pub(crate) unsafe fn program(&self, shader: &Shader, recipe: &Recipe) -> Result<Arc<Program>> {
        self.device().alive()?;
        let (programs, key) = (&self.0.programs.0, recipe.key(shader));
        if let Some(program) = programs.read().get(&key) {
            return Ok(program.clone());
        }
        let name = recipe.name.as_deref().unwrap_or(shader.name());
        // SAFETY: the caller's promise.
        let program = unsafe { self.compile(name, shader, recipe) }
            .map_err(|error| error.context(format_args!("kernel `{name}`")))?;
        Ok(programs.write().entry(key).or_insert_with(|| Arc::new(program)).clone())
    }

    /// # Safety
    ///
    /// As for [`Self::program`].
    unsafe fn compile(&self, name: &str, shader: &Shader, recipe: &Recipe) -> Result<Program> {
        let device = self.physical_device();
        let debug_info = self.validation_modes().instruments_shaders();
        let shader = shader.for_device(device, debug_info)?;
        shader.requirements().check(device)?;
        let entry = shader.entry_point(recipe.entry_point.as_deref())?;
        let constants: Vec<_> = recipe.constants.iter().map(|(n, v)| (n.as_str(), *v)).collect();
        let specialization = entry.specialize(&constants)?;
        let local_size = specialization.local_size();
        grid::check_workgroup(local_size, specialization.shared_bytes(), device.limits())?;
        check_subgroups(recipe.pipeline, local_size, device)?;
        let signature = Signature::new(entry, &specialization, &recipe.bindings, device.limits())?;

        let source = PipelineSource {
            name,
            spirv: shader.spirv(),
            entry_point: entry.name(),
            constants: specialization.constants(),
            signature: &signature,
            options: recipe.pipeline,
        };
        let site = || Site { kernel: Some(name.to_owned()), ..Site::default() };
        if self.validation_modes().contains(ValidationMode::Core) {
            // The layer would report invalid SPIR-V and let it through, to crash the compiler.
            // SAFETY: the caller's promise.
            let show = || unsafe { raw::Pipeline::show_to_layer(self.device(), &source) };
            let (shown, finding) = self.inbox().blaming(site, show);
            shown?;
            if let Some(finding) = finding {
                return Err(error!(Validation, "{}", finding.summary()));
            }
        }
        // SAFETY: the caller's promise, and the checks above.
        let build = || unsafe { self.pipeline(&source, recipe.key(&shader)) };
        let pipeline = Arc::new(self.inbox().blaming(site, build).0?);
        Ok(Program { pipeline, signature, specialization, shader })
    }

    /// Each pipeline has a cache file of its own. A program then reads only what it uses, and
    /// processes never overwrite each other's entries.
    ///
    /// # Safety
    ///
    /// As for [`raw::Pipeline::new`].
    unsafe fn pipeline(&self, source: &PipelineSource<'_>, recipe: u128) -> Result<raw::Pipeline> {
        let device = self.device();
        let Some(dir) = self.cache_dir() else {
            // SAFETY: the caller's promise.
            return unsafe { raw::Pipeline::new(device, source, None) };
        };
        let (disk, info) = (DiskCache::new(dir.join("pipelines"), DISK_BYTES), device.info());
        let mut hasher = Xxh3Default::new();
        (recipe, info.vendor_id(), info.device_id(), info.pipeline_cache_uuid).hash(&mut hasher);
        (info.driver_name(), info.driver_version(), device.is_robust()).hash(&mut hasher);
        hasher.write(self.validation_modes().to_string().as_bytes());
        let key = hasher.digest128();

        let stored = disk.get(key);
        // SAFETY: the key names this device and driver, and the checksum vouches for the rest.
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

fn check_subgroups(
    options: PipelineOptions,
    local_size: [u32; 3],
    device: &PhysicalDevice,
) -> Result<()> {
    let (subgroups, name) = (device.subgroups(), device.name());
    let (min, max) = (subgroups.min_size, subgroups.max_size);
    let needs = [
        (
            options.subgroup_size.is_some() || options.varying_subgroup_size,
            Feature::SubgroupSizeControl,
        ),
        (options.full_subgroups, Feature::ComputeFullSubgroups),
    ];
    for (needed, feature) in needs {
        ensure!(!needed || device.has(feature), Unsupported, "{name} lacks {feature}");
    }
    if let Some(size) = options.subgroup_size {
        ensure!(
            !options.varying_subgroup_size,
            InvalidArgument,
            "a subgroup size cannot be both required and varying"
        );
        ensure!(
            size.is_power_of_two(),
            InvalidArgument,
            "the subgroup size {size} is not a power of two"
        );
        ensure!(
            subgroups.can_require_size,
            Unsupported,
            "{name} cannot require a subgroup size (requiredSubgroupSizeStages)"
        );
        ensure!(
            (min..=max).contains(&size),
            Unsupported,
            "the subgroup size is {size}, but {name} has sizes from {min} to {max}"
        );
        let (count, most) =
            (local_size.iter().product::<u32>().div_ceil(size), subgroups.max_per_workgroup);
        ensure!(
            count <= most,
            LimitExceeded,
            "the workgroup has {count} subgroups, but the device allows at most {most} \
             (maxComputeWorkgroupSubgroups)"
        );
    }
    let default = if options.varying_subgroup_size { max } else { subgroups.size };
    let size = options.subgroup_size.unwrap_or(default);
    ensure!(
        !options.full_subgroups || local_size[0].is_multiple_of(size),
        InvalidArgument,
        "full subgroups need a workgroup whose width is a multiple of {size}, but it is {}",
        local_size[0]
    );
    Ok(())
}
