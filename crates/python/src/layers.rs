//! The operations on floats of which networks are made.

#![expect(clippy::too_many_arguments, reason = "they are the options of the operations")]

use pyo3::{prelude::*, pybacked::PyBackedStr};
use vkrun::ops;

use crate::{
    error::{exception, invalid},
    queue::queue,
    tensor::Tensor,
    types::{Type, with_type},
};

/// Calls a builder's method if the option is given. A `float` is a tensor of any float type.
macro_rules! option {
    ($op:ident.$method:ident(float $value:expr $(, $more:expr)?)) => {
        let $op = match $value {
            Some(it) => with_type!(float F = it.ty() => $op.$method(it.typed::<F>()? $(, $more)?)),
            None => $op,
        };
    };
    ($op:ident.$method:ident($value:expr)) => {
        let $op = match $value {
            Some(it) => $op.$method(it),
            None => $op,
        };
    };
}
pub(crate) use option;

#[derive(Clone, Copy)]
pub struct Activation(pub ops::Activation);

impl FromPyObject<'_, '_> for Activation {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        use ops::Activation::*;
        let all = [
            ("relu", Relu),
            ("gelu", Gelu),
            ("gelu_tanh", GeluTanh),
            ("silu", Silu),
            ("sigmoid", Sigmoid),
            ("tanh", Tanh),
        ];
        let name: Option<PyBackedStr> = name.extract().ok();
        let found = all.into_iter().find(|it| name.as_deref() == Some(it.0));
        found
            .map(|it| Self(it.1))
            .ok_or_else(|| exception(invalid!("an activation is one of {:?}", all.map(|it| it.0))))
    }
}

#[pyfunction]
pub fn matmul(
    py: Python<'_>,
    ty: Type,
    a: &Tensor,
    b: &Tensor,
    bias: Option<&Tensor>,
    activation: Option<Activation>,
    residual: Option<&Tensor>,
    round_to_f16: bool,
    tune: bool,
) -> PyResult<Tensor> {
    queue(py, [Some(a), Some(b), bias, residual], |context| {
        macro_rules! run {
            ($T:ty $(, $rounding:ident)?) => {{
                let op = with_type!(float A = a.ty() => with_type!(float B = b.ty() => {
                    ops::matmul_mixed::<$T>(a.typed::<A>()?, b.typed::<B>()?)
                        $(.$rounding(round_to_f16))?
                }));
                option!(op.bias(float bias));
                option!(op.activation(activation.map(|it| it.0)));
                option!(op.residual(float residual));
                if tune {
                    op.tune(context)?;
                }
                op.run(context).map(Tensor::from)
            }};
        }
        match ty {
            Type::F32 => run!(f32, round_to_f16),
            _ => with_type!(float T = ty => run!(T)),
        }
    })
}

#[pyfunction]
pub fn softmax(
    py: Python<'_>,
    x: &Tensor,
    axis: usize,
    scale: f32,
    mask: Option<&Tensor>,
) -> PyResult<Tensor> {
    queue(py, [Some(x), mask], |context| {
        with_type!(float T = x.ty() => {
            let op = ops::softmax(x.typed::<T>()?).axis(axis).scale(scale);
            option!(op.mask(float mask));
            op.run(context).map(Tensor::from)
        })
    })
}

/// `groups` is for the group norm.
#[pyfunction]
pub fn normalize(
    py: Python<'_>,
    name: &str,
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    epsilon: f32,
    groups: usize,
) -> PyResult<Tensor> {
    queue(py, [Some(x), weight, bias], |context| {
        macro_rules! run {
            ($op:expr) => {{
                let op = $op;
                option!(op.weight(float weight));
                option!(op.bias(float bias));
                op.run(context).map(Tensor::from)
            }};
        }
        with_type!(float T = x.ty() => match name {
            "layer_norm" => run!(ops::layer_norm(x.typed::<T>()?, epsilon)),
            "rms_norm" => run!(ops::rms_norm(x.typed::<T>()?, epsilon)),
            "group_norm" => run!(ops::group_norm(x.typed::<T>()?, groups, epsilon)),
            _ => Err(invalid!("there is no norm `{name}`")),
        })
    })
}

#[pyfunction]
pub fn conv2d(
    py: Python<'_>,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    groups: usize,
    activation: Option<Activation>,
) -> PyResult<Tensor> {
    queue(py, [Some(x), Some(weight), bias], |context| {
        with_type!(float T = x.ty() => {
            let op = ops::conv2d(x.typed::<T>()?, weight.typed()?);
            let op = op.stride(stride).padding(padding).dilation(dilation).groups(groups);
            option!(op.bias(float bias));
            option!(op.activation(activation.map(|it| it.0)));
            op.run(context).map(Tensor::from)
        })
    })
}

/// The mean if `count_padding` is given, and otherwise the maximum.
#[pyfunction]
pub fn pool2d(
    py: Python<'_>,
    x: &Tensor,
    window: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    count_padding: Option<bool>,
) -> PyResult<Tensor> {
    queue(py, [Some(x)], |context| {
        macro_rules! run {
            ($op:expr) => {
                $op.stride(stride).padding(padding).run(context).map(Tensor::from)
            };
        }
        match count_padding {
            Some(count) => {
                with_type!(float T = x.ty() => {
                    run!(ops::avg_pool2d(x.typed::<T>()?, window).count_padding(count))
                })
            }
            None => with_type!(any T = x.ty() => run!(ops::max_pool2d(x.typed::<T>()?, window))),
        }
    })
}

/// Bilinear if `align_corners` is given, and otherwise the nearest.
#[pyfunction]
pub fn resize(
    py: Python<'_>,
    x: &Tensor,
    size: [usize; 2],
    align_corners: Option<bool>,
) -> PyResult<Tensor> {
    queue(py, [Some(x)], |context| match align_corners {
        Some(align) => with_type!(float T = x.ty() => {
            let op = ops::resize_bilinear(x.typed::<T>()?, size).align_corners(align);
            op.run(context).map(Tensor::from)
        }),
        None => {
            with_type!(any T = x.ty() => {
                ops::resize_nearest(x.typed::<T>()?, size).run(context).map(Tensor::from)
            })
        }
    })
}
