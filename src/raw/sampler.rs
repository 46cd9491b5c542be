//! A `VkSampler`.

use std::sync::Arc;

use ash::vk;

use super::Device;
use crate::{
    device::{AddressMode, BorderColor, Filter, SamplerConfig},
    error::{Result, ensure},
};

pub(crate) struct Sampler {
    pub(super) handle: vk::Sampler,
    pub config: SamplerConfig,
    device: Arc<Device>,
}

impl Sampler {
    /// A sampler with unnormalized coordinates must clamp along x and y.
    pub(crate) fn new(device: &Arc<Device>, config: SamplerConfig) -> Result<Self> {
        let [magnify, minify] = config.filters.map(|filter| match filter {
            Filter::Nearest => vk::Filter::NEAREST,
            Filter::Linear => vk::Filter::LINEAR,
        });
        // In an image with one mip level, the specification's way to still choose between the
        // magnification and minification filters is a `maxLod` of 0.25.
        let (minify, max_lod) = if config.unnormalized { (magnify, 0.0) } else { (minify, 0.25) };
        let [u, v, w] = config.address_modes.map(|mode| match mode {
            AddressMode::ClampToEdge => vk::SamplerAddressMode::CLAMP_TO_EDGE,
            AddressMode::Repeat => vk::SamplerAddressMode::REPEAT,
            AddressMode::MirroredRepeat => vk::SamplerAddressMode::MIRRORED_REPEAT,
            AddressMode::ClampToBorder => vk::SamplerAddressMode::CLAMP_TO_BORDER,
        });
        let border = match config.border {
            BorderColor::TransparentBlack => vk::BorderColor::FLOAT_TRANSPARENT_BLACK,
            BorderColor::OpaqueBlack => vk::BorderColor::FLOAT_OPAQUE_BLACK,
            BorderColor::OpaqueWhite => vk::BorderColor::FLOAT_OPAQUE_WHITE,
            BorderColor::IntTransparentBlack => vk::BorderColor::INT_TRANSPARENT_BLACK,
            BorderColor::IntOpaqueBlack => vk::BorderColor::INT_OPAQUE_BLACK,
            BorderColor::IntOpaqueWhite => vk::BorderColor::INT_OPAQUE_WHITE,
        };
        let info = vk::SamplerCreateInfo::default()
            .mag_filter(magnify)
            .min_filter(minify)
            .max_lod(max_lod)
            .address_mode_u(u)
            .address_mode_v(v)
            .address_mode_w(w)
            .border_color(border)
            .unnormalized_coordinates(config.unnormalized);

        let max = device.samplers.max;
        ensure!(
            device.samplers.take(0),
            LimitExceeded,
            "the device allows at most {max} samplers at a time (maxSamplerAllocationCount); \
             clone one in place of making it again"
        );
        // The sampler counts against the limit
        // (VUID-vkCreateSampler-maxSamplerAllocationCount-04110) until it is dropped, so a failure
        // below undoes the count.
        let mut sampler = Self { handle: vk::Sampler::null(), config, device: device.clone() };
        // SAFETY: the create info uses no optional feature, and there is room for a sampler.
        let handle = unsafe { device.ash.create_sampler(&info, None) };
        sampler.handle = device.check("vkCreateSampler", handle)?;
        device.set_name(sampler.handle, "sampler");
        Ok(sampler)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: batches hold the samplers that they use, so the device is done with it.
        unsafe { self.device.ash.destroy_sampler(self.handle, None) };
        self.device.samplers.give_back();
    }
}
