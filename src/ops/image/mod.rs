//! Operations over the last two axes of a tensor: convolution, pooling and resizing.

mod conv;
mod pool;
mod resize;
mod window;

pub use self::{
    conv::{Conv2d, conv2d},
    pool::{Pool2d, avg_pool2d, max_pool2d},
    resize::{Resize, resize_bilinear, resize_nearest},
};
use crate::{Result, error::error};

/// The axes before the planes, and a plane's height and width.
fn planes(shape: &[usize]) -> Result<(&[usize], [usize; 2])> {
    let (others, &plane) = shape.split_last_chunk().ok_or_else(|| {
        error!(InvalidArgument, "shape {shape:?} lacks a height and a width as its last axes")
    })?;
    Ok((others, plane))
}
