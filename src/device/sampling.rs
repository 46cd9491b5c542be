//! How a sampler reads an image.

/// How a sampler reads between texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest texel.
    #[default]
    Nearest,
    /// A blend of the texels around.
    Linear,
}

/// What a sampler reads outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressMode {
    /// The nearest texel of the edge.
    #[default]
    ClampToEdge,
    /// The image, tiled.
    Repeat,
    /// The image, tiled with every other copy flipped.
    MirroredRepeat,
    /// The [`BorderColor`].
    ClampToBorder,
}

/// What [`AddressMode::ClampToBorder`] reads. Images of integers need an `Int` colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BorderColor {
    /// (0.0, 0.0, 0.0, 0.0)
    #[default]
    TransparentBlack,
    /// (0.0, 0.0, 0.0, 1.0)
    OpaqueBlack,
    /// (1.0, 1.0, 1.0, 1.0)
    OpaqueWhite,
    /// (0, 0, 0, 0)
    IntTransparentBlack,
    /// (0, 0, 0, 1)
    IntOpaqueBlack,
    /// (1, 1, 1, 1)
    IntOpaqueWhite,
}

/// Describes a [`Sampler`](crate::Sampler). The default takes the nearest texel, clamps to the
/// edge, and has coordinates from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct SamplerConfig {
    /// The filter for magnification, then the one for minification.
    pub(crate) filters: [Filter; 2],
    pub(crate) address_modes: [AddressMode; 3],
    pub(crate) border: BorderColor,
    pub(crate) unnormalized: bool,
}

impl SamplerConfig {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// How to read between texels.
    pub fn filter(self, filter: Filter) -> Self {
        self.filters(filter, filter)
    }

    /// How to read between texels at a level of detail up to 0, and at one above it. Unnormalized
    /// coordinates use only the first.
    pub fn filters(self, magnify: Filter, minify: Filter) -> Self {
        Self { filters: [magnify, minify], ..self }
    }

    /// What to read outside the image, along every axis.
    pub fn address_mode(self, mode: AddressMode) -> Self {
        self.address_modes([mode; 3])
    }

    /// What to read outside the image, along x, y and z.
    pub fn address_modes(self, address_modes: [AddressMode; 3]) -> Self {
        Self { address_modes, ..self }
    }

    /// The colour for [`AddressMode::ClampToBorder`].
    pub fn border(self, border: BorderColor) -> Self {
        Self { border, ..self }
    }

    /// Whether coordinates count texels. Such a sampler must clamp along x and y, and reads only
    /// 1D and 2D images that are not arrays.
    pub fn unnormalized(self, unnormalized: bool) -> Self {
        Self { unnormalized, ..self }
    }
}
