//! Names a specialisation of a built-in shader, and builds it.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::storage::Storage;
use crate::{
    Adapter, DeviceKind, Kernel, KernelBuilder, Limits, PhysicalDevice, Result, Scalar, ScalarType,
    Shader,
};

/// The bindings of a kernel, and the constants that it is given by name, at most.
pub(super) const MAX_BINDINGS: usize = 8;
pub(super) const MAX_CONSTANTS: usize = 18;

/// The ids of constants in `float.glsl` and `tensor.glsl`. Each binding has its own of the last
/// two.
const KEEPS_FMA_ID: u32 = 98;
const PACKS_TO_NEAREST_ID: u32 = 99;
const TYPE_ID: u32 = 100;
const ALIGNED_ID: u32 = 200;

/// The largest workgroup, up to `wanted`, that the device runs. Both are powers of two.
pub(super) fn workgroup_size(limits: &Limits, wanted: usize) -> usize {
    let limit =
        limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    wanted.min(1 << limit.max(1).ilog2())
}

/// The same, for a kernel that needs `shared_bytes` of shared memory for each invocation.
pub(super) fn workgroup_with_memory(limits: &Limits, wanted: usize, shared_bytes: usize) -> usize {
    let room = limits.max_compute_shared_memory_size as usize / shared_bytes;
    workgroup_size(limits, wanted.min(1 << room.max(1).ilog2()))
}

/// How many buffers a kernel can bind. Vulkan promises four.
pub(super) fn max_bindings(device: &PhysicalDevice) -> usize {
    (device.limits().max_per_stage_descriptor_storage_buffers as usize).clamp(1, MAX_BINDINGS)
}

/// The device's compute units, or a guess where its driver does not say.
pub(super) fn compute_units(device: &PhysicalDevice) -> usize {
    let guess = if device.kind() == DeviceKind::Integrated { 16 } else { 64 };
    device.compute_units().unwrap_or(guess) as usize
}

/// lavapipe 22.3 silently ends all loops of an invocation after 65,535 iterations in all. So on a
/// CPU device a kernel takes at most this many steps, each of which may count twice.
pub(super) const CPU_STEPS: usize = 30_000;

/// Whether the largest tiles fit the device's registers. They were chosen on NVIDIA's GPUs, and
/// spill on AMD's. Vulkan has no limit that tells, so every other vendor gets smaller ones.
pub(super) fn takes_largest_tiles(device: &PhysicalDevice) -> bool {
    device.vendor_name() == "NVIDIA"
}

/// Whether the driver is known to be stricter than Vulkan asks, as NVIDIA 580 is: `packHalf2x16`
/// rounds to the nearest and not toward zero, and a chain of `fma` calls is not rearranged. On any
/// other driver, the kernels spend a few operations to get the same results.
fn has_strict_floats(device: &PhysicalDevice) -> bool {
    device.driver_name() == "NVIDIA"
}

/// The shaders in `shaders/ops`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    AttentionMatrices,
    AttentionParts,
    AttentionRows,
    AttentionTeams,
    Dequantize,
    Elementwise,
    Linear,
    LinearIntegers,
    MatmulDirect,
    MatmulDouble,
    MatmulParts,
    MatmulQuantized,
    MatmulRows,
    MatmulSliced,
    MatmulSubgroup,
    MatmulTiled,
    MatmulWorkgroup,
    Normalize,
    Pack,
    Reduce,
    Scan,
    ScanSlabs,
    ScanTiles,
    Select,
    Sort,
    Transpose,
    Window,
}

/// How a kernel accesses one binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    pub storage: Storage,
    /// Whether every quad (four neighbouring elements) is aligned, and so is one memory access.
    pub aligned: bool,
}

/// All that tells one built-in kernel from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct KernelKey {
    pub source: Source,
    pub subgroup_size: Option<u32>,
    pub accesses: [Option<Access>; MAX_BINDINGS],
    /// The values of the named constants, which each source is given in one fixed order.
    pub constants: [u32; MAX_CONSTANTS],
}

impl KernelKey {
    pub fn new(source: Source) -> Self {
        let (accesses, constants) = Default::default();
        Self { source, subgroup_size: None, accesses, constants }
    }

    /// The kernel, from the adapter's cache if it can be. `names` are those of the constants.
    pub fn kernel(&self, adapter: &Adapter, names: &[&str]) -> Result<Kernel> {
        let build = || self.build(adapter, &self.shader(adapter.physical_device())?, names);
        adapter.keyed_kernel(self.digest(), build)
    }

    fn digest(&self) -> u128 {
        let code = |access: Access| 1 + 2 * access.storage as u8 + u8::from(access.aligned);
        let accesses = u64::from_le_bytes(self.accesses.map(|access| access.map_or(0, code)));
        let others = (self.source as u128) << 32 | u128::from(self.subgroup_size.unwrap_or(0));
        xxh3_128_with_seed(bytemuck::bytes_of(&self.constants), accesses) ^ others
    }

    /// The variant of the source that handles the bound types and needs the least of the device.
    fn shader_name(&self) -> String {
        let mut types = self.accesses.iter().flatten().map(|access| access.storage);
        let operands = if types.clone().next() == Some(Storage::Bf16) { "bf16" } else { "f16" };
        let variant = |storage: Storage| match storage.size() {
            1 => Some("bytes"),
            2 => Some("any"),
            8 => Some(if storage.is_float() { "double" } else { "long" }),
            _ => None,
        };
        let width = types.find_map(variant).unwrap_or("wide");
        match self.source {
            Source::AttentionMatrices => format!("ops/attention_matrices_{operands}"),
            Source::AttentionParts => format!("ops/attention_parts_{width}"),
            Source::AttentionRows => format!("ops/attention_rows_{width}"),
            Source::AttentionTeams => format!("ops/attention_teams_{width}"),
            Source::Dequantize => format!("ops/dequantize_{width}"),
            Source::Linear => format!("ops/linear_{width}"),
            Source::LinearIntegers => format!("ops/linear_integers_{width}"),
            Source::Elementwise => "ops/elementwise".into(),
            Source::MatmulDirect => format!("ops/matmul_direct_{operands}"),
            Source::MatmulDouble => "ops/matmul_double".into(),
            Source::MatmulParts => format!("ops/matmul_parts_{width}"),
            Source::MatmulQuantized => "ops/matmul_direct_quantized".into(),
            Source::MatmulRows => format!("ops/matmul_rows_{width}"),
            Source::MatmulSliced => format!("ops/matmul_sliced_{operands}"),
            Source::MatmulSubgroup => format!("ops/matmul_subgroup_{operands}"),
            Source::MatmulTiled => format!("ops/matmul_tiled_{width}"),
            Source::MatmulWorkgroup => format!("ops/matmul_workgroup_{operands}"),
            Source::Normalize => format!("ops/normalize_{width}"),
            Source::Pack => "ops/pack".into(),
            Source::Reduce => format!("ops/reduce_{width}"),
            Source::Scan => format!("ops/scan_{width}"),
            Source::ScanSlabs => format!("ops/scan_slabs_{width}"),
            Source::ScanTiles => format!("ops/scan_tiles_{width}"),
            Source::Select => format!("ops/select_{width}"),
            Source::Sort => format!("ops/sort_{width}"),
            Source::Transpose => format!("ops/transpose_{width}"),
            Source::Window => format!("ops/window_{width}"),
        }
    }

    /// The source's module. On a device that has too few bindings for it, the last ones become
    /// views of one, and the caller uses only one of them.
    pub fn shader(&self, device: &PhysicalDevice) -> Result<Shader> {
        let shader = Shader::builtin(&self.shader_name())?;
        let last = max_bindings(device) as u32 - 1;
        let bindings = shader.entry_point(None)?.bindings();
        if self.source == Source::Elementwise || bindings.iter().all(|it| it.binding() <= last) {
            return Ok(shader);
        }
        shader.with_last_binding(last)
    }

    #[cold]
    pub fn build(&self, adapter: &Adapter, shader: &Shader, names: &[&str]) -> Result<Kernel> {
        let reports = log::log_enabled!(log::Level::Debug);
        // Neighbouring views overlap once their bindings are aligned. Their elements do not.
        let builder = adapter.kernel(shader).allow_overlap(true).robust_buffer_access(false);
        let builder = self.specialize(builder.statistics(reports), adapter, shader, names)?;
        // SAFETY: a built-in kernel touches only the items of its walk, which are all bound.
        // It checks the indices that come from data, and its loops are bounded.
        let kernel = unsafe { builder.build()? };
        if reports {
            self.report(&kernel, names);
        }
        Ok(kernel)
    }

    fn specialize(
        &self,
        mut builder: KernelBuilder,
        adapter: &Adapter,
        shader: &Shader,
        names: &[&str],
    ) -> Result<KernelBuilder> {
        let declared = shader.entry_point(None)?.spec_constants();
        let has = |id| declared.iter().any(|constant| constant.id() == id);
        for (&name, value) in names.iter().zip(self.constants) {
            let is_bool = (declared.iter())
                .any(|it| it.name() == name && it.scalar_type() == ScalarType::Bool);
            builder =
                builder.spec(name, if is_bool { Scalar::from(value != 0) } else { value.into() });
        }
        for (access, slot) in self.accesses.iter().zip(0..) {
            if let Some(Access { storage, aligned }) = access.filter(|_| has(TYPE_ID + slot)) {
                builder =
                    builder.spec(TYPE_ID + slot, storage as u32).spec(ALIGNED_ID + slot, aligned);
            }
        }
        for id in [KEEPS_FMA_ID, PACKS_TO_NEAREST_ID].into_iter().filter(|&id| has(id)) {
            builder = builder.spec(id, has_strict_floats(adapter.physical_device()));
        }
        if let Some(size) = self.subgroup_size {
            builder = builder.subgroup_size(size).full_subgroups(true);
        }
        Ok(builder)
    }

    /// Logs the kernel's constants, and what the driver says of it, such as its registers.
    fn report(&self, kernel: &Kernel, names: &[&str]) {
        let types = self.accesses.iter().flatten().map(|access| access.storage.to_string());
        let constants = names.iter().zip(self.constants).map(|(name, it)| format!("{name}={it}"));
        let statistics =
            kernel.statistics().into_iter().map(|it| format!("; {}: {}", it.name, it.value));
        let choices = types.chain(constants).collect::<Vec<_>>().join(" ");
        log::debug!("built {} {choices}{}", kernel.name(), statistics.collect::<String>());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_part_of_a_key_changes_its_digest() {
        let plain = KernelKey::new(Source::Scan);
        let mut keys = vec![
            plain,
            KernelKey::new(Source::Pack),
            KernelKey { subgroup_size: Some(32), ..plain },
        ];
        for slot in 0..MAX_BINDINGS {
            for (&storage, aligned) in Storage::ALL.iter().flat_map(|it| [(it, false), (it, true)])
            {
                let mut key = plain;
                key.accesses[slot] = Some(Access { storage, aligned });
                keys.push(key);
            }
        }
        for index in 0..MAX_CONSTANTS {
            let mut key = plain;
            key.constants[index] = 1;
            keys.push(key);
        }
        assert_eq!(keys.iter().map(KernelKey::digest).collect::<HashSet<_>>().len(), keys.len());
    }
}
