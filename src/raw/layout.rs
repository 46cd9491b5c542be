//! A `VkPipelineLayout`, with the set layouts and update templates that go with it.

use std::{ops::Range, sync::Arc};

use ash::vk;

use super::{Device, descriptors::Descriptor};
use crate::{
    error::{Result, ensure},
    plan::signature::Signature,
    shader::BindingKind,
};

/// One descriptor set. A set number that the shader skips gets a set with no descriptors.
#[derive(Default)]
pub(super) struct Set {
    pub layout: vk::DescriptorSetLayout,
    pub template: vk::DescriptorUpdateTemplate,
    /// Its part of [`Layout::kinds`].
    pub descriptors: Range<usize>,
    /// Whether the set uses push descriptors. Otherwise it is allocated from a pool.
    pub pushed: bool,
}

pub(super) struct Layout {
    pub handle: vk::PipelineLayout,
    pub sets: Vec<Set>,
    /// The kind of each descriptor, by set, binding and element.
    pub kinds: Vec<BindingKind>,
    /// The number and the template of the set that is pushed.
    pub pushed_set: Option<(u32, vk::DescriptorUpdateTemplate)>,
    /// Whether any set comes from a pool.
    pub uses_pools: bool,
    pub device: Arc<Device>,
}

impl Layout {
    /// Uses push descriptors for the first set that fits `maxPushDescriptors`. Vulkan allows only
    /// one such set in a pipeline layout.
    pub(super) fn new(device: &Arc<Device>, signature: &Signature, name: &str) -> Result<Self> {
        let mut layout = Self {
            handle: vk::PipelineLayout::null(),
            sets: Vec::new(),
            kinds: Vec::new(),
            pushed_set: None,
            uses_pools: false,
            device: device.clone(),
        };
        let mut room = match device.push_descriptor {
            Some(_) => device.info().limits().max_push_descriptors as usize,
            None => 0,
        };
        let mut entries = Vec::new();
        for index in 0..signature.set_count() {
            let first = layout.kinds.len();
            let mut set_entries = Vec::new();
            let slots = signature
                .used_slots()
                .map(|it| (it.binding.set(), it.binding.binding(), it.binding.kind(), it.count));
            let hidden = signature
                .sanitized
                .iter()
                .map(|it| (it.hidden.0, it.hidden.1, BindingKind::StorageBuffer, 1));
            for (_, binding, kind, count) in slots.chain(hidden).filter(|&(set, ..)| set == index) {
                set_entries.push(vk::DescriptorUpdateTemplateEntry {
                    dst_binding: binding,
                    dst_array_element: 0,
                    descriptor_count: count,
                    descriptor_type: descriptor_type(kind),
                    offset: (layout.kinds.len() - first) * size_of::<Descriptor>(),
                    stride: size_of::<Descriptor>(),
                });
                layout.kinds.extend(std::iter::repeat_n(kind, count as usize));
            }
            let descriptors = first..layout.kinds.len();
            let pushed = (1..=room).contains(&descriptors.len());
            room = if pushed { 0 } else { room };
            let set_layout = create_set_layout(device, &set_entries, pushed)?;
            device.set_name(set_layout, name);
            layout.sets.push(Set { layout: set_layout, descriptors, pushed, ..Set::default() });
            entries.push(set_entries);
        }
        layout.create_handle(signature.push_size())?;
        device.set_name(layout.handle, name);
        for (index, entries) in entries.iter().enumerate().filter(|(_, e)| !e.is_empty()) {
            layout.create_template(index, entries)?;
            let Set { template, pushed, .. } = layout.sets[index];
            device.set_name(template, name);
            match pushed {
                true => layout.pushed_set = Some((index as u32, template)),
                false => layout.uses_pools = true,
            }
        }
        Ok(layout)
    }

    fn create_handle(&mut self, push_size: u32) -> Result<()> {
        let sets: Vec<_> = self.sets.iter().map(|set| set.layout).collect();
        let stage_flags = vk::ShaderStageFlags::COMPUTE;
        let push = (push_size > 0).then_some(vk::PushConstantRange {
            stage_flags,
            offset: 0,
            size: push_size,
        });
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&sets)
            .push_constant_ranges(push.as_slice());
        // SAFETY: a signature is within the device's limits.
        let handle = unsafe { self.device.ash.create_pipeline_layout(&info, None) };
        self.handle = self.device.check("vkCreatePipelineLayout", handle)?;
        Ok(())
    }

    fn create_template(
        &mut self,
        index: usize,
        entries: &[vk::DescriptorUpdateTemplateEntry],
    ) -> Result<()> {
        let set = &mut self.sets[index];
        let info = vk::DescriptorUpdateTemplateCreateInfo::default()
            .descriptor_update_entries(entries)
            .template_type(match set.pushed {
                true => vk::DescriptorUpdateTemplateType::PUSH_DESCRIPTORS_KHR,
                false => vk::DescriptorUpdateTemplateType::DESCRIPTOR_SET,
            })
            .descriptor_set_layout(set.layout)
            .pipeline_bind_point(vk::PipelineBindPoint::COMPUTE)
            .pipeline_layout(self.handle)
            .set(index as u32);
        // SAFETY: the set's layout was made from the same entries.
        let template = unsafe { self.device.ash.create_descriptor_update_template(&info, None) };
        set.template = self.device.check("vkCreateDescriptorUpdateTemplate", template)?;
        Ok(())
    }
}

impl Drop for Layout {
    fn drop(&mut self) {
        let ash = &self.device.ash;
        // SAFETY: batches hold the pipelines that they use. Handles not yet made are null.
        unsafe {
            for set in &self.sets {
                ash.destroy_descriptor_update_template(set.template, None);
                ash.destroy_descriptor_set_layout(set.layout, None);
            }
            ash.destroy_pipeline_layout(self.handle, None);
        }
    }
}

fn create_set_layout(
    device: &Device,
    entries: &[vk::DescriptorUpdateTemplateEntry],
    pushed: bool,
) -> Result<vk::DescriptorSetLayout> {
    let binding = |entry: &vk::DescriptorUpdateTemplateEntry| {
        vk::DescriptorSetLayoutBinding::default()
            .binding(entry.dst_binding)
            .descriptor_type(entry.descriptor_type)
            .descriptor_count(entry.descriptor_count)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
    };
    let bindings: Vec<_> = entries.iter().map(binding).collect();
    let mut info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    if pushed {
        info.flags = vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR;
    }
    let count: u64 = entries.iter().map(|entry| u64::from(entry.descriptor_count)).sum();
    let max = device.info().limits().max_per_set_descriptors;
    if count > max.into() {
        let mut answer = vk::DescriptorSetLayoutSupport::default();
        // SAFETY: the binding numbers are distinct
        // (VUID-VkDescriptorSetLayoutCreateInfo-binding-00279), and a pushed set is within
        // `maxPushDescriptors`.
        unsafe { device.ash.get_descriptor_set_layout_support(&info, &mut answer) };
        ensure!(
            answer.supported != vk::FALSE,
            LimitExceeded,
            "it has {count} descriptors in one set, which the device refuses; it is sure to take \
             {max} (maxPerSetDescriptors)"
        );
    }
    // SAFETY: the binding numbers are distinct, and the device takes a set of this size.
    let layout = unsafe { device.ash.create_descriptor_set_layout(&info, None) };
    device.check("vkCreateDescriptorSetLayout", layout)
}

fn descriptor_type(kind: BindingKind) -> vk::DescriptorType {
    match kind {
        BindingKind::StorageBuffer => vk::DescriptorType::STORAGE_BUFFER,
        BindingKind::UniformBuffer => vk::DescriptorType::UNIFORM_BUFFER,
        BindingKind::StorageImage => vk::DescriptorType::STORAGE_IMAGE,
        BindingKind::SampledImage => vk::DescriptorType::SAMPLED_IMAGE,
        BindingKind::CombinedImageSampler => vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
        BindingKind::Sampler => vk::DescriptorType::SAMPLER,
        BindingKind::StorageTexelBuffer => vk::DescriptorType::STORAGE_TEXEL_BUFFER,
        BindingKind::UniformTexelBuffer => vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
    }
}
