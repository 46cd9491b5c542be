//! The shape of an image.

use std::fmt;

/// The shape of an image, in texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    size: [u32; 3],
    dimensions: u32,
    layers: Option<u32>,
}

impl Extent {
    /// For `image1D` and `sampler1D`.
    pub const fn d1(width: u32) -> Self {
        Self { size: [width, 1, 1], dimensions: 1, layers: None }
    }

    /// For `image2D` and `sampler2D`.
    pub const fn d2(width: u32, height: u32) -> Self {
        Self { size: [width, height, 1], dimensions: 2, layers: None }
    }

    /// For `image3D` and `sampler3D`.
    pub const fn d3(width: u32, height: u32, depth: u32) -> Self {
        Self { size: [width, height, depth], dimensions: 3, layers: None }
    }

    /// An array of such images, for `image2DArray` and its like. There are no arrays of 3D images.
    #[must_use]
    pub const fn layers(self, count: u32) -> Self {
        Self { layers: Some(count), ..self }
    }

    /// Texels along x.
    pub const fn width(self) -> u32 {
        self.size[0]
    }

    /// Texels along y; 1 for a 1D image.
    pub const fn height(self) -> u32 {
        self.size[1]
    }

    /// Texels along z; 1 unless it is a 3D image.
    pub const fn depth(self) -> u32 {
        self.size[2]
    }

    /// 1, 2 or 3.
    pub const fn dimensions(self) -> u32 {
        self.dimensions
    }

    /// Whether it is an array, even of one layer.
    pub const fn is_arrayed(self) -> bool {
        self.layers.is_some()
    }

    /// Its layers; 1 unless it is an array.
    pub fn layer_count(self) -> u32 {
        self.layers.unwrap_or(1)
    }

    /// The texels of all layers, or `u64::MAX` if there are more.
    pub fn texels(self) -> u64 {
        self.size
            .into_iter()
            .fold(self.layer_count().into(), |n: u64, side| n.saturating_mul(side.into()))
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = self.size.map(|side| side.to_string());
        f.write_str(&sides[..self.dimensions as usize].join("×"))?;
        self.layers.map_or(Ok(()), |layers| write!(f, " in {layers} layers"))
    }
}
