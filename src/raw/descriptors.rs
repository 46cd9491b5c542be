//! Descriptors, and the `VkDescriptorPool`s for sets that cannot be pushed.

use std::sync::Arc;

use ash::vk;

use super::{Device, Kind, Operand};
use crate::{error::Result, shader::BindingKind};

/// One entry of the data that an update template reads.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) union Descriptor {
    buffer: vk::DescriptorBufferInfo,
    image: vk::DescriptorImageInfo,
    texels: vk::BufferView,
}

/// Appends a descriptor for each of `kinds`, from a dispatch's operands.
#[inline]
pub(super) fn describe(
    kinds: &[BindingKind],
    operands: &[Operand<'_>],
    descriptors: &mut Vec<Descriptor>,
) {
    let mut operands = operands.iter();
    for &kind in kinds {
        let Some(operand) = operands.next() else { return };
        let image = vk::DescriptorImageInfo::default().image_layout(vk::ImageLayout::GENERAL);
        descriptors.push(match operand.resource.kind() {
            Kind::Buffer(buffer) => Descriptor {
                buffer: vk::DescriptorBufferInfo {
                    buffer: buffer.handle,
                    offset: operand.offset,
                    range: operand.size,
                },
            },
            Kind::Image(owner) => {
                let second = (kind == BindingKind::CombinedImageSampler).then(|| operands.next());
                let sampler = match second.flatten().map(|second| second.resource.kind()) {
                    Some(Kind::Sampler(sampler)) => sampler.handle,
                    _ => vk::Sampler::null(),
                };
                Descriptor { image: image.image_view(owner.view).sampler(sampler) }
            }
            Kind::Sampler(sampler) => Descriptor { image: image.sampler(sampler.handle) },
            Kind::Texels(view) => {
                // The second operand is the memory behind the view.
                operands.next();
                Descriptor { texels: view.handle }
            }
        });
    }
}

/// A pool holds this many descriptors of each type, unless one set needs more.
const POOL_SIZE: u32 = 1024;

const TYPES: [vk::DescriptorType; 8] = [
    vk::DescriptorType::STORAGE_BUFFER,
    vk::DescriptorType::UNIFORM_BUFFER,
    vk::DescriptorType::STORAGE_IMAGE,
    vk::DescriptorType::SAMPLED_IMAGE,
    vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
    vk::DescriptorType::SAMPLER,
    vk::DescriptorType::STORAGE_TEXEL_BUFFER,
    vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
];

/// As many pools as one recording needs, all reset together.
pub(super) struct DescriptorPools {
    /// Each pool with its size.
    pools: Vec<(vk::DescriptorPool, u32)>,
    /// The pool being filled, and the descriptors taken from it.
    current: usize,
    taken: u32,
    device: Arc<Device>,
}

impl DescriptorPools {
    pub(super) fn new(device: &Arc<Device>) -> Self {
        Self { pools: Vec::new(), current: 0, taken: 0, device: device.clone() }
    }

    /// A set of `layout`, which has `count` descriptors.
    pub(super) fn allocate(
        &mut self,
        layout: vk::DescriptorSetLayout,
        count: u32,
    ) -> Result<vk::DescriptorSet> {
        while self.pools.get(self.current).is_some_and(|&(_, size)| self.taken + count > size) {
            (self.current, self.taken) = (self.current + 1, 0);
        }
        if self.current == self.pools.len() {
            self.grow(count.max(POOL_SIZE))?;
        }
        let layouts = [layout];
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(self.pools[self.current].0)
            .set_layouts(&layouts);
        let (ash, mut set) = (&self.device.ash, vk::DescriptorSet::null());
        // SAFETY: the pool is ours alone, and there is room for the one handle. The wrapper in
        // `ash` would allocate a `Vec` for it.
        let code =
            unsafe { (ash.fp_v1_0().allocate_descriptor_sets)(ash.handle(), &info, &mut set) };
        self.device.check("vkAllocateDescriptorSets", code.result())?;
        self.taken += count;
        Ok(set)
    }

    fn grow(&mut self, size: u32) -> Result<()> {
        let sizes = TYPES.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: size });
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(size).pool_sizes(&sizes);
        // SAFETY: the create info uses no optional feature.
        let pool = unsafe { self.device.ash.create_descriptor_pool(&info, None) };
        let pool = self.device.check("vkCreateDescriptorPool", pool)?;
        self.device.set_name(pool, "vkrun descriptors");
        self.pools.push((pool, size));
        Ok(())
    }

    /// # Safety
    ///
    /// The device must be done with every set.
    pub(super) unsafe fn reset(&mut self) -> Result<()> {
        for &(pool, _) in self.pools.iter().take(self.current + 1) {
            // SAFETY: the caller's promise.
            let result = unsafe { self.device.ash.reset_descriptor_pool(pool, Default::default()) };
            self.device.check("vkResetDescriptorPool", result)?;
        }
        (self.current, self.taken) = (0, 0);
        Ok(())
    }
}

impl Drop for DescriptorPools {
    fn drop(&mut self) {
        for &(pool, _) in &self.pools {
            // SAFETY: a recording is dropped only once the device is done with it.
            unsafe { self.device.ash.destroy_descriptor_pool(pool, None) };
        }
    }
}
