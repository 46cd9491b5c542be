//! Samplers.

use std::mem::MaybeUninit;

use vkrun::Result;

use crate::arguments::{invalid, required};
use crate::context::Context;
use crate::growing::{Growing, read_or_zeros};
use crate::status::{Status, create, destroy};

/// How a kernel reads an image. It belongs to the context that made it.
#[derive(Debug)]
pub struct Sampler(pub(crate) vkrun::Sampler);

/// How texels are combined.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum Filter {
    Nearest = 0,
    Linear = 1,
}

/// What lies outside an image.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum AddressMode {
    ClampToEdge = 0,
    Repeat = 1,
    MirroredRepeat = 2,
    ClampToBorder = 3,
}

/// The colour of the border. Those with `INT` are for images of integers.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum BorderColor {
    TransparentBlack = 0,
    OpaqueBlack = 1,
    OpaqueWhite = 2,
    IntTransparentBlack = 3,
    IntOpaqueBlack = 4,
    IntOpaqueWhite = 5,
}

pub type RawFilter = u32;
pub type RawAddressMode = u32;
pub type RawBorderColor = u32;

/// What a sampler is to be.
#[repr(C)]
#[derive(Debug)]
pub struct SamplerConfig {
    pub struct_size: usize,
    pub filter: RawFilter,
    pub address_mode: RawAddressMode,
    pub border: RawBorderColor,
    /// If it is not 0, coordinates count texels.
    pub unnormalized: u32,
}

// SAFETY: it is `repr(C)`, and holds numbers.
unsafe impl Growing for SamplerConfig {}

impl SamplerConfig {
    fn read(&self) -> Result<vkrun::SamplerConfig> {
        /// The library's value of the same name as C's.
        macro_rules! translated {
            ($member:ident, $kind:ident: $($name:ident)*) => {
                match self.$member {
                    $(raw if raw == $kind::$name as u32 => vkrun::$kind::$name,)*
                    raw => {
                        let (member, kind) = (stringify!($member), stringify!($kind));
                        let text = format!("`{member}` is {raw}, which is no Vkrun{kind}");
                        return Err(invalid(text));
                    }
                }
            };
        }
        let address_mode = translated!(address_mode, AddressMode:
            ClampToEdge Repeat MirroredRepeat ClampToBorder);
        let border = translated!(border, BorderColor:
            TransparentBlack OpaqueBlack OpaqueWhite
            IntTransparentBlack IntOpaqueBlack IntOpaqueWhite);
        Ok(vkrun::SamplerConfig::new()
            .filter(translated!(filter, Filter: Nearest Linear))
            .address_mode(address_mode)
            .border(border)
            .unnormalized(self.unnormalized != 0))
    }
}

/// Makes a sampler. `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vkrun_sampler_create(
    context: Option<&Context>,
    config: *const SamplerConfig,
    out: Option<&mut MaybeUninit<*mut Sampler>>,
) -> Status {
    create(out, || {
        // SAFETY: the header's rules.
        let config = unsafe { read_or_zeros(config, "config")? }.read()?;
        required(context, "context")?.0.sampler(config).map(Sampler)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn vkrun_sampler_destroy(sampler: Option<Box<Sampler>>) {
    destroy(sampler);
}
