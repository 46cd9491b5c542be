//! The layers of a transformer: attention, sampling, quantised weights and rotary embeddings.

#![expect(clippy::too_many_arguments, reason = "they are the options of the operations")]

use pyo3::prelude::*;
use vkrun::ops::{self, RotaryLayout};

use crate::{
    call::call,
    convert::Bytes,
    device::device,
    error::exception,
    layers::{Activation, option},
    queue::queue,
    tensor::Tensor,
    types::{Type, with_type},
};

#[pyfunction]
pub fn attention(
    py: Python<'_>,
    queries: &Tensor,
    keys: &Tensor,
    values: &Tensor,
    scale: Option<f32>,
    causal: bool,
    window: Option<usize>,
    mask: Option<&Tensor>,
    length: Option<&Tensor>,
) -> PyResult<Tensor> {
    queue(py, [Some(queries), Some(keys), Some(values), mask, length], |context| {
        with_type!(float T = queries.ty() => {
            let op = with_type!(float C = keys.ty() => {
                ops::attention(queries.typed::<T>()?, keys.typed::<C>()?, values.typed()?)
                    .causal(causal)
            });
            option!(op.scale(scale));
            option!(op.window(window));
            option!(op.mask(float mask));
            option!(op.length(length.map(Tensor::typed).transpose()?));
            op.run(context).map(Tensor::from)
        })
    })
}

#[pyfunction]
pub fn sample(
    py: Python<'_>,
    logits: &Tensor,
    temperature: f32,
    top_k: usize,
    top_p: Option<f32>,
    seed: u64,
    counter: Option<&Tensor>,
) -> PyResult<Tensor> {
    queue(py, [Some(logits), counter], |context| {
        let op = with_type!(float T = logits.ty() => ops::sample(logits.typed::<T>()?));
        let op = op.temperature(temperature).top_k(top_k).seed(seed);
        option!(op.top_p(top_p));
        option!(op.counter(counter.map(Tensor::typed).transpose()?));
        op.run(context).map(Tensor::from)
    })
}

#[pyclass(frozen, module = "vkrun._native")]
pub struct Weights {
    weights: ops::Weights,
    /// The tensor that they are a view of.
    matrix: Option<Py<Tensor>>,
}

#[pymethods]
impl Weights {
    #[staticmethod]
    fn of(matrix: Py<Tensor>) -> PyResult<Self> {
        let view = |matrix: &Tensor| {
            with_type!(float T = matrix.ty() => {
                ops::Weights::new(matrix.typed::<T>()?)
            })
        };
        Ok(Self { weights: view(matrix.get()).map_err(exception)?, matrix: Some(matrix) })
    }

    #[staticmethod]
    fn upload(
        py: Python<'_>,
        quantization: &str,
        blocks: Bytes,
        shape: [usize; 2],
    ) -> PyResult<Self> {
        let context = &device(py)?.context;
        let weights = call(py, || {
            ops::Weights::upload_quantized(context, quantization.parse()?, blocks.get(), shape)
        })?;
        Ok(Self { weights, matrix: None })
    }

    fn dequantize(&self, py: Python<'_>, ty: Type, rows: Option<&Tensor>) -> PyResult<Tensor> {
        queue(py, [self.matrix(), rows], |context| {
            with_type!(float T = ty => {
                let op = ops::dequantize::<T>(&self.weights);
                option!(op.rows(rows.map(Tensor::typed).transpose()?));
                op.run(context).map(Tensor::from)
            })
        })
    }
}

impl Weights {
    fn matrix(&self) -> Option<&Tensor> {
        self.matrix.as_ref().map(Py::get)
    }
}

#[pyclass(frozen, module = "vkrun._native")]
pub struct Rotary(ops::Rotary);

#[pymethods]
impl Rotary {
    #[new]
    fn new(
        py: Python<'_>,
        positions: &Tensor,
        frequencies: &Tensor,
        interleaved: bool,
    ) -> PyResult<Self> {
        let layout = if interleaved { RotaryLayout::Interleaved } else { RotaryLayout::Halves };
        queue(py, [Some(positions), Some(frequencies)], |context| {
            ops::Rotary::new(context, positions.typed()?, frequencies.typed()?, layout).map(Self)
        })
    }

    fn rotate(&self, py: Python<'_>, x: &Tensor) -> PyResult<Tensor> {
        queue(py, [Some(x)], |context| {
            with_type!(float T = x.ty() => {
                ops::rotate(x.typed::<T>()?, &self.0).run(context).map(Tensor::from)
            })
        })
    }
}

#[pyfunction]
pub fn linear(
    py: Python<'_>,
    x: &Tensor,
    weights: &Weights,
    rms_norm: Option<&Tensor>,
    epsilon: f32,
    bias: Option<&Tensor>,
    activation: Option<Activation>,
    times: Option<&Weights>,
    rotate: Option<&Rotary>,
    residual: Option<&Tensor>,
    round_to_f16: bool,
) -> PyResult<Tensor> {
    let operands =
        [Some(x), weights.matrix(), rms_norm, bias, times.and_then(Weights::matrix), residual];
    queue(py, operands, |context| {
        with_type!(float T = x.ty() => {
            let op = ops::linear::<T>(x.typed::<T>()?, &weights.weights).round_to_f16(round_to_f16);
            option!(op.rms_norm(float rms_norm, epsilon));
            option!(op.bias(float bias));
            option!(op.activation(activation.map(|it| it.0)));
            option!(op.times(times.map(|it| &it.weights)));
            option!(op.rotate(rotate.map(|it| &it.0)));
            option!(op.residual(float residual));
            op.run(context).map(Tensor::from)
        })
    })
}
