//! What a job or a script puts in one element of a binding.

use vkrun::{Buffer, Dispatch, Image, Sampler, TexelBuffer};

#[derive(Debug)]
pub enum Descriptor {
    Buffer(Buffer<u8>),
    Texels(TexelBuffer),
    Image(Image),
    Sampler(Sampler),
    Combined(Image, Sampler),
}

impl Descriptor {
    /// `key` is the set and the binding.
    pub fn bind<'a>(&'a self, dispatch: &mut Dispatch<'a>, key: (u32, u32), element: u32) {
        match self {
            Self::Buffer(buffer) => dispatch.bind_element(key, element, buffer),
            Self::Texels(texels) => dispatch.bind_element(key, element, texels),
            Self::Image(image) => dispatch.bind_element(key, element, image),
            Self::Sampler(sampler) => dispatch.bind_element(key, element, sampler),
            Self::Combined(image, sampler) => dispatch.bind_element(key, element, (image, sampler)),
        };
    }
}
