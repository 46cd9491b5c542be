//! A `VkImage` with its memory and view.

use std::sync::Arc;

use ash::vk;

use super::{
    Allocator, Device,
    allocator::Allocation,
    interop::{Foreign, is_borrowed},
};
use crate::{
    device::{Extent, Feature, Format},
    error::{Bytes, Result, ensure, error},
    plan::{memory::MemoryDomain, signature::FormatFeatures},
    shader::WithoutFormat,
};

/// Every layer of an image's only level.
pub(super) const WHOLE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: vk::REMAINING_ARRAY_LAYERS,
};

/// An image that is created for every usage that its format allows, and is usable on every queue.
pub(crate) struct Image {
    pub(super) handle: vk::Image,
    pub(super) view: vk::ImageView,
    pub format: Format,
    pub extent: Extent,
    pub(super) abilities: FormatFeatures,
    /// `None` if the memory is not the allocator's.
    pub(super) allocation: Option<Allocation>,
    /// `None` if only vkrun knows it.
    pub(super) foreign: Option<Foreign>,
    pub(super) device: Arc<Device>,
}

impl Device {
    pub(super) fn format_properties(&self, format: Format) -> vk::FormatProperties {
        let format = vk::Format::from_raw(format.vulkan());
        // SAFETY: the physical device is the instance's, and every `Format` is in Vulkan 1.0.
        unsafe { self.instance.ash.get_physical_device_format_properties(self.physical, format) }
    }

    /// What a shader that declares no format can do with this one: in images, and in texel buffers.
    pub(super) fn access_without_format(&self, format: Format) -> [WithoutFormat; 2] {
        use vk::FormatFeatureFlags2 as Can;
        let info = self.info();
        if !info.has_format_feature_flags2() {
            let read = info.has(Feature::ShaderStorageImageReadWithoutFormat);
            let write = info.has(Feature::ShaderStorageImageWriteWithoutFormat);
            return [WithoutFormat { read, write }; 2];
        }
        let (api, format) = (&self.instance.ash, vk::Format::from_raw(format.vulkan()));
        let mut flags = vk::FormatProperties3::default();
        let mut properties = vk::FormatProperties2::default().push_next(&mut flags);
        // SAFETY: as for `format_properties`, and the device knows the chained structure.
        unsafe {
            api.get_physical_device_format_properties2(self.physical, format, &mut properties)
        };
        [flags.optimal_tiling_features, flags.buffer_features].map(|can| WithoutFormat {
            read: can.contains(Can::STORAGE_READ_WITHOUT_FORMAT),
            write: can.contains(Can::STORAGE_WRITE_WITHOUT_FORMAT),
        })
    }

    /// What kernels can do with images of a format.
    pub(super) fn image_abilities(&self, format: Format) -> FormatFeatures {
        use vk::FormatFeatureFlags as Can;
        let can = self.format_properties(format).optimal_tiling_features;
        let [without_format, _] = self.access_without_format(format);
        FormatFeatures {
            without_format,
            store: can.contains(Can::STORAGE_IMAGE),
            sample: can.contains(Can::SAMPLED_IMAGE),
            filter: can.contains(Can::SAMPLED_IMAGE_FILTER_LINEAR),
        }
    }
}

impl Image {
    /// The image starts in the undefined layout. No side of `extent` may be 0.
    pub(crate) fn new(allocator: &Arc<Allocator>, format: Format, extent: Extent) -> Result<Self> {
        let device = &allocator.device;
        let abilities = device.image_abilities(format);
        let info = create_info(device, format, extent, abilities);
        check_support(device, &info, format, extent)?;
        // SAFETY: the device supports this image, as just checked.
        let handle =
            device.check("vkCreateImage", unsafe { device.ash.create_image(&info, None) })?;
        let view = vk::ImageView::null();
        let mut image = Self {
            handle,
            view,
            format,
            extent,
            abilities,
            allocation: None,
            foreign: None,
            device: device.clone(),
        };
        device.set_name(handle, "image");

        // SAFETY: the image is this device's.
        let needs = unsafe { device.ash.get_image_memory_requirements(handle) };
        let allocation =
            image.allocation.insert(allocator.allocate(needs, MemoryDomain::Device, false)?);
        // SAFETY: the allocation meets the requirements, and the image has no memory yet.
        let bound = unsafe {
            device.ash.bind_image_memory(handle, allocation.memory(), allocation.inner.offset())
        };
        device.check("vkBindImageMemory", bound)?;
        image.create_view()?;
        Ok(image)
    }

    /// Makes the view of an image that has its memory and no view yet.
    pub(super) fn create_view(&mut self) -> Result<()> {
        let view_type = match (self.extent.dimensions(), self.extent.is_arrayed()) {
            (1, false) => vk::ImageViewType::TYPE_1D,
            (1, true) => vk::ImageViewType::TYPE_1D_ARRAY,
            (2, false) => vk::ImageViewType::TYPE_2D,
            (2, true) => vk::ImageViewType::TYPE_2D_ARRAY,
            _ => vk::ImageViewType::TYPE_3D,
        };
        let info = vk::ImageViewCreateInfo::default()
            .image(self.handle)
            .view_type(view_type)
            .format(vk::Format::from_raw(self.format.vulkan()))
            .subresource_range(WHOLE);
        // SAFETY: the view has the image's own format and shape.
        let view = unsafe { self.device.ash.create_image_view(&info, None) };
        self.view = self.device.check("vkCreateImageView", view)?;
        self.device.set_name(self.view, "image view");
        Ok(())
    }

    pub(crate) fn abilities(&self) -> FormatFeatures {
        self.abilities
    }

    /// A copy between the whole image and tightly packed texels at `offset` in a buffer.
    pub(super) fn copy_region(&self, offset: u64) -> vk::BufferImageCopy {
        let layers = vk::ImageSubresourceLayers::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .layer_count(self.extent.layer_count());
        vk::BufferImageCopy::default()
            .buffer_offset(offset)
            .image_subresource(layers)
            .image_extent(extent_3d(self.extent))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: batches hold the images that they use, so the device is done with it.
        unsafe {
            self.device.ash.destroy_image_view(self.view, None);
            if !is_borrowed(&self.foreign) {
                self.device.ash.destroy_image(self.handle, None);
            }
        }
    }
}

fn extent_3d(extent: Extent) -> vk::Extent3D {
    vk::Extent3D { width: extent.width(), height: extent.height(), depth: extent.depth() }
}

fn create_info(
    device: &Device,
    format: Format,
    extent: Extent,
    abilities: FormatFeatures,
) -> vk::ImageCreateInfo<'_> {
    use vk::ImageUsageFlags as Usage;
    let mut usage = Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
    if abilities.store {
        usage |= Usage::STORAGE;
    }
    if abilities.sample {
        usage |= Usage::SAMPLED;
    }
    let info = vk::ImageCreateInfo::default()
        .image_type(match extent.dimensions() {
            1 => vk::ImageType::TYPE_1D,
            2 => vk::ImageType::TYPE_2D,
            _ => vk::ImageType::TYPE_3D,
        })
        .format(vk::Format::from_raw(format.vulkan()))
        .extent(extent_3d(extent))
        .mip_levels(1)
        .array_layers(extent.layer_count())
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(usage);
    match device.families() {
        [_] => info,
        all => info.sharing_mode(vk::SharingMode::CONCURRENT).queue_family_indices(all),
    }
}

fn check_support(
    device: &Device,
    info: &vk::ImageCreateInfo<'_>,
    format: Format,
    extent: Extent,
) -> Result<()> {
    let (name, dimensions) = (device.info().name(), extent.dimensions());
    let unsupported = || error!(Unsupported, "{name} has no {dimensions}D images of {format}");
    if !info.usage.intersects(vk::ImageUsageFlags::STORAGE | vk::ImageUsageFlags::SAMPLED) {
        return Err(unsupported());
    }
    // SAFETY: the physical device is the instance's, and the usage is not empty.
    let answer = unsafe {
        device.instance.ash.get_physical_device_image_format_properties(
            device.physical,
            info.format,
            info.image_type,
            info.tiling,
            info.usage,
            info.flags,
        )
    };
    if matches!(answer, Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)) {
        return Err(unsupported());
    }
    let most = device.check("vkGetPhysicalDeviceImageFormatProperties", answer)?;
    let limits = device.info().limits();
    let side = match dimensions {
        1 => limits.max_image_dimension_1d,
        2 => limits.max_image_dimension_2d,
        _ => limits.max_image_dimension_3d,
    };
    let layers = most.max_array_layers.min(limits.max_image_array_layers);
    ensure!(
        extent.width() <= side.min(most.max_extent.width)
            && extent.height() <= side.min(most.max_extent.height)
            && extent.depth() <= side.min(most.max_extent.depth)
            && extent.layer_count() <= layers,
        LimitExceeded,
        "the image is {extent}, but {name} allows at most {side} texels a side \
         (maxImageDimension{dimensions}D) and {layers} layers"
    );
    let size = extent.texels().saturating_mul(format.size_bytes() as u64);
    let max = most.max_resource_size.min(limits.max_memory_allocation_size);
    ensure!(
        size <= max,
        LimitExceeded,
        "an image of {extent} in {format} takes {}, but {name} allows at most {} \
         (maxResourceSize, maxMemoryAllocationSize)",
        Bytes(size),
        Bytes(max)
    );
    Ok(())
}
