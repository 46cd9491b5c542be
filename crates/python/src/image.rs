//! Images, samplers and texel buffers.

use pyo3::prelude::*;
use vkrun::{Extent, Format, job::sampler};

use crate::{
    call::call,
    device::device,
    error::{exception, invalid},
    queue::queue,
    tensor::Tensor,
};

#[pyclass(frozen, module = "vkrun._native")]
pub struct Image(pub vkrun::Image);

#[pymethods]
impl Image {
    /// `size` has the width first.
    #[new]
    fn new(py: Python<'_>, format: &str, size: Vec<u32>, layers: Option<u32>) -> PyResult<Self> {
        let context = &device(py)?.context;
        call(py, || {
            let extent = match size[..] {
                [width] => Extent::d1(width),
                [width, height] => Extent::d2(width, height),
                [width, height, depth] => Extent::d3(width, height, depth),
                _ => return Err(invalid!("an image has 1, 2 or 3 dimensions")),
            };
            context
                .image(format.parse()?, layers.into_iter().fold(extent, Extent::layers))
                .map(Self)
        })
    }

    fn copy_from(&self, py: Python<'_>, source: &Tensor) -> PyResult<()> {
        queue(py, [Some(source)], |_| self.0.copy_from_buffer(&source.bytes()?))
    }

    fn copy_to(&self, py: Python<'_>, target: &Tensor) -> PyResult<()> {
        queue(py, [Some(target)], |_| self.0.copy_to_buffer(&target.bytes()?))
    }
}

/// A format's usual name, its channels, and the bytes of a texel.
#[pyfunction]
pub fn describe_format(format: &str) -> PyResult<(String, usize, usize)> {
    let format: Format = format.parse().map_err(exception)?;
    Ok((format.to_string(), format.channels(), format.size_bytes()))
}

#[pyclass(frozen, module = "vkrun._native")]
pub struct Sampler(pub vkrun::Sampler);

#[pymethods]
impl Sampler {
    /// The options are those of the tool's `--sampler`.
    #[new]
    fn new(py: Python<'_>, options: &str) -> PyResult<Self> {
        let context = &device(py)?.context;
        call(py, || context.sampler(sampler::parse(options)?).map(Self))
    }
}

#[pyclass(frozen, module = "vkrun._native")]
pub struct Texels {
    pub view: vkrun::TexelBuffer,
    pub tensor: Py<Tensor>,
}

#[pymethods]
impl Texels {
    #[new]
    fn new(py: Python<'_>, tensor: Py<Tensor>, format: &str) -> PyResult<Self> {
        let view = queue(py, [], |_| tensor.get().bytes()?.texels(format.parse()?))?;
        Ok(Self { view, tensor })
    }
}
