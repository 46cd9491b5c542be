//! A job's buffers and images on a device.

use vkrun::{Buffer, Context, Extent, Image, Result, ScalarType};

use super::{
    data::{Array, Selection, zeroed},
    error::invalid,
    resource::{Resource, Role, byte_range},
    resources::Part,
};

/// Buffers are untyped here, since loading has checked their types.
#[derive(Debug)]
pub(super) enum Memory {
    Buffer(Buffer<u8>),
    Image(Image),
}

impl Memory {
    /// One for each of the resources, with its first contents.
    pub fn upload_all(resources: &[Resource], context: &Context) -> Result<Vec<Self>> {
        resources.iter().map(|it| it.origin.locate(Self::upload(it, context))).collect()
    }

    fn upload(resource: &Resource, context: &Context) -> Result<Self> {
        let bytes = resource.device_bytes();
        let (Some(Role::Image { lengths, is_arrayed }), Some(format)) =
            (&resource.role, resource.format)
        else {
            // The padding of converted data is never written, and is read back all the same.
            let buffer = match resource.is_uninit && resource.packed.is_none() {
                // SAFETY: any bytes will do for the host, and the user has asked that the shader
                // get them.
                true => unsafe { context.uninit(bytes.len()) }?,
                false => context.upload(bytes)?,
            };
            return Ok(Self::Buffer(buffer.named(resource.name())));
        };
        // The device's limits then refuse a length that doesn't fit.
        let lengths = Vec::from_iter(lengths.iter().map(|&n| u32::try_from(n).unwrap_or(u32::MAX)));
        let (layers, axes) = lengths.split_at(usize::from(*is_arrayed));
        let extent = match *axes {
            [width] => Extent::d1(width),
            [height, width] => Extent::d2(width, height),
            [depth, height, width] => Extent::d3(width, height, depth),
            _ => return Err(invalid!("an image cannot have {} axes", axes.len())),
        };
        let extent = layers.first().map_or(extent, |&layers| extent.layers(layers));
        let image = context.image(format, extent)?.named(resource.name());
        image.write(bytes)?;
        Ok(Self::Image(image))
    }
}

impl Part {
    /// What it holds now, or a selection of that, in the type and shape that it was uploaded with.
    pub(super) fn read(
        &self,
        memory: &[Memory],
        resources: &[Resource],
        selection: &Selection,
    ) -> Result<Array> {
        let resource = resources[self.index].narrowed(self.rows.as_ref())?;
        let bytes = match &memory[self.index] {
            Memory::Image(image) => image.to_vec()?,
            // Only the rows that are asked for count as read, since the others may be unset.
            _ if resource.is_uninit && selection.member().is_none() => {
                let buffer = self.buffer(memory)?;
                let range = byte_range(buffer.len(), &selection.rows(&resource.data)?);
                let mut bytes = zeroed(buffer.len())?;
                bytes[range.clone()]
                    .copy_from_slice(&read_by_number(&buffer.slice(range)?, resource.data.ty())?);
                bytes
            }
            _ => self.buffer(memory)?.to_vec()?,
        };
        resource.select(bytes, selection)
    }

    pub(super) fn buffer(&self, memory: &[Memory]) -> Result<Buffer<u8>> {
        match (&memory[self.index], self.rows.clone()) {
            (Memory::Buffer(buffer), None) => Ok(buffer.clone()),
            (Memory::Buffer(buffer), Some(rows)) => buffer.slice(byte_range(buffer.len(), &rows)),
            (Memory::Image(_), _) => Err(invalid!("an image is used as a buffer")),
        }
    }
}

/// Reads a buffer as numbers of this size, which are what the sanitizer counts if some are unset.
fn read_by_number(buffer: &Buffer<u8>, ty: ScalarType) -> Result<Vec<u8>> {
    Ok(match ty.size_bytes() {
        2 => buffer.cast::<[u8; 2]>()?.to_vec()?.into_flattened(),
        4 => buffer.cast::<[u8; 4]>()?.to_vec()?.into_flattened(),
        8 => buffer.cast::<[u8; 8]>()?.to_vec()?.into_flattened(),
        _ => buffer.to_vec()?,
    })
}
