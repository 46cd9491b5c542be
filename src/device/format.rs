//! The formats of images and texel buffers.

use std::{fmt, str::FromStr};

use crate::{
    error::{Error, Result, error, list},
    scalar::ScalarType,
};

struct FormatRow {
    format: Format,
    name: &'static str,
    size: usize,
    channels: usize,
    scalar_type: ScalarType,
    vulkan: i32,
    spirv: Option<u32>,
}

macro_rules! formats {
    (@spirv) => { None };
    (@spirv $spirv:ident) => { Some(spirv::ImageFormat::$spirv as u32) };
    ($($format:ident $name:literal $size:literal $channels:literal $ty:ident $vulkan:literal
        $($spirv:ident)?,)*) => {
        /// How the texels of an image or a texel buffer are stored.
        ///
        /// A shader sees `Unorm` channels as floats from 0 to 1, `Snorm` ones from -1 to 1, and
        /// `Srgb` ones as linear floats. The text form is the name in lower case, as in
        /// `rgba8unorm`; GLSL's `rgba8` and Vulkan's `R8G8B8A8_UNORM` parse too.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $(#[doc = concat!("`VK_FORMAT_", $name, "`")] $format,)*
        }

        /// In the order of the variants.
        const ROWS: &[FormatRow] = &[$(FormatRow {
            format: Format::$format,
            name: $name,
            size: $size,
            channels: $channels,
            scalar_type: ScalarType::$ty,
            vulkan: $vulkan,
            spirv: formats!(@spirv $($spirv)?),
        },)*];
    };
}

// Variant, Vulkan's name, bytes, channels, the shader's type, Vulkan's number, SPIR-V's name.
formats! {
    R8Unorm "R8_UNORM" 1 1 F32 9 R8,
    R8Snorm "R8_SNORM" 1 1 F32 10 R8Snorm,
    R8Uint "R8_UINT" 1 1 U32 13 R8ui,
    R8Sint "R8_SINT" 1 1 I32 14 R8i,
    Rg8Unorm "R8G8_UNORM" 2 2 F32 16 Rg8,
    Rg8Snorm "R8G8_SNORM" 2 2 F32 17 Rg8Snorm,
    Rg8Uint "R8G8_UINT" 2 2 U32 20 Rg8ui,
    Rg8Sint "R8G8_SINT" 2 2 I32 21 Rg8i,
    Rgba8Unorm "R8G8B8A8_UNORM" 4 4 F32 37 Rgba8,
    Rgba8Snorm "R8G8B8A8_SNORM" 4 4 F32 38 Rgba8Snorm,
    Rgba8Uint "R8G8B8A8_UINT" 4 4 U32 41 Rgba8ui,
    Rgba8Sint "R8G8B8A8_SINT" 4 4 I32 42 Rgba8i,
    Rgba8Srgb "R8G8B8A8_SRGB" 4 4 F32 43,
    Bgra8Unorm "B8G8R8A8_UNORM" 4 4 F32 44,
    Bgra8Srgb "B8G8R8A8_SRGB" 4 4 F32 50,
    Rgb10a2Unorm "A2B10G10R10_UNORM_PACK32" 4 4 F32 64 Rgb10A2,
    Rgb10a2Uint "A2B10G10R10_UINT_PACK32" 4 4 U32 68 Rgb10a2ui,
    R16Unorm "R16_UNORM" 2 1 F32 70 R16,
    R16Snorm "R16_SNORM" 2 1 F32 71 R16Snorm,
    R16Uint "R16_UINT" 2 1 U32 74 R16ui,
    R16Sint "R16_SINT" 2 1 I32 75 R16i,
    R16Float "R16_SFLOAT" 2 1 F32 76 R16f,
    Rg16Unorm "R16G16_UNORM" 4 2 F32 77 Rg16,
    Rg16Snorm "R16G16_SNORM" 4 2 F32 78 Rg16Snorm,
    Rg16Uint "R16G16_UINT" 4 2 U32 81 Rg16ui,
    Rg16Sint "R16G16_SINT" 4 2 I32 82 Rg16i,
    Rg16Float "R16G16_SFLOAT" 4 2 F32 83 Rg16f,
    Rgba16Unorm "R16G16B16A16_UNORM" 8 4 F32 91 Rgba16,
    Rgba16Snorm "R16G16B16A16_SNORM" 8 4 F32 92 Rgba16Snorm,
    Rgba16Uint "R16G16B16A16_UINT" 8 4 U32 95 Rgba16ui,
    Rgba16Sint "R16G16B16A16_SINT" 8 4 I32 96 Rgba16i,
    Rgba16Float "R16G16B16A16_SFLOAT" 8 4 F32 97 Rgba16f,
    R32Uint "R32_UINT" 4 1 U32 98 R32ui,
    R32Sint "R32_SINT" 4 1 I32 99 R32i,
    R32Float "R32_SFLOAT" 4 1 F32 100 R32f,
    Rg32Uint "R32G32_UINT" 8 2 U32 101 Rg32ui,
    Rg32Sint "R32G32_SINT" 8 2 I32 102 Rg32i,
    Rg32Float "R32G32_SFLOAT" 8 2 F32 103 Rg32f,
    Rgba32Uint "R32G32B32A32_UINT" 16 4 U32 107 Rgba32ui,
    Rgba32Sint "R32G32B32A32_SINT" 16 4 I32 108 Rgba32i,
    Rgba32Float "R32G32B32A32_SFLOAT" 16 4 F32 109 Rgba32f,
    R64Uint "R64_UINT" 8 1 U64 110 R64ui,
    R64Sint "R64_SINT" 8 1 I64 111 R64i,
    Rg11b10Float "B10G11R11_UFLOAT_PACK32" 4 3 F32 122 R11fG11fB10f,
}

impl Format {
    fn row(self) -> &'static FormatRow {
        &ROWS[self as usize]
    }

    /// The bytes in one texel.
    pub fn size_bytes(self) -> usize {
        self.row().size
    }

    /// The channels in one texel, from 1 to 4.
    pub fn channels(self) -> usize {
        self.row().channels
    }

    /// The type that a shader reads a channel as: `f32`, or a 32- or 64-bit integer.
    pub fn scalar_type(self) -> ScalarType {
        self.row().scalar_type
    }

    /// Its `VkFormat`.
    pub(crate) fn vulkan(self) -> i32 {
        self.row().vulkan
    }

    /// The format that an `OpTypeImage` names, if it names one.
    pub(crate) fn from_spirv(format: u32) -> Option<Self> {
        ROWS.iter().find(|row| row.spirv == Some(format)).map(|row| row.format)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_ascii_lowercase())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = |name: &str| name.replace('_', "").to_ascii_lowercase();
        let wanted = plain(text);
        let found = ROWS.iter().find(|row| {
            let glsl = row.spirv.and_then(spirv::ImageFormat::from_u32);
            row.format.to_string() == wanted
                || plain(row.name) == wanted
                || glsl.is_some_and(|glsl| plain(&format!("{glsl:?}")) == wanted)
        });
        found.map(|row| row.format).ok_or_else(|| {
            let all = list(ROWS.iter().map(|row| row.format));
            error!(InvalidArgument, "`{text}` is not a format; the formats are {all}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_vulkans() {
        for row in ROWS {
            assert_eq!(format!("{:?}", ash::vk::Format::from_raw(row.format.vulkan())), row.name);
        }
    }

    #[test]
    fn every_spirv_format_is_known() {
        let known = (1..100).filter(|&n| spirv::ImageFormat::from_u32(n).is_some());
        assert_eq!(known.filter_map(Format::from_spirv).count(), 41);
        assert_eq!(Format::from_spirv(0), None);
    }

    #[test]
    fn three_spellings_parse() {
        for text in ["Rgba8Snorm", "rgba8_snorm", "R8G8B8A8_SNORM"] {
            assert_eq!(text.parse::<Format>().unwrap(), Format::Rgba8Snorm);
        }
        assert_eq!("r32f".parse::<Format>().unwrap(), Format::R32Float);
        assert!(ROWS.iter().all(|row| row.format.to_string().parse().ok() == Some(row.format)));
        assert!("rgb8".parse::<Format>().is_err());
    }
}
