//! The operations that work on every type: reductions, sorting, joining and indexing.

use pyo3::prelude::*;
use vkrun::{
    Result,
    ops::{self, Border, Reduce},
};

use crate::{
    convert::Number,
    error::invalid,
    queue::queue,
    tensor::Tensor,
    types::{Element, with_type},
};

/// `correction` is for the variance.
#[pyfunction]
pub fn reduce(
    py: Python<'_>,
    name: &str,
    x: &Tensor,
    axes: Vec<usize>,
    keepdims: bool,
    correction: usize,
) -> PyResult<Tensor> {
    queue(py, [Some(x)], |context| {
        fn run<T: Element>(
            reduce: Reduce<'_, T>,
            how: (&vkrun::Context, &[usize], bool),
        ) -> Result<Tensor> {
            let (context, axes, keepdims) = how;
            reduce.axes(axes).keepdim(keepdims).run(context).map(Tensor::from)
        }
        let (how, ty) = ((context, &axes[..], keepdims), x.ty());
        match name {
            "sum" => with_type!(any T = ty => run(ops::sum(x.typed::<T>()?), how)),
            "prod" => with_type!(any T = ty => run(ops::prod(x.typed::<T>()?), how)),
            "min" => with_type!(any T = ty => run(ops::min(x.typed::<T>()?), how)),
            "max" => with_type!(any T = ty => run(ops::max(x.typed::<T>()?), how)),
            "argmin" => with_type!(any T = ty => run(ops::argmin(x.typed::<T>()?), how)),
            "argmax" => with_type!(any T = ty => run(ops::argmax(x.typed::<T>()?), how)),
            "mean" => with_type!(float T = ty => run(ops::mean(x.typed::<T>()?), how)),
            "variance" => {
                with_type!(float T = ty => run(ops::variance(x.typed::<T>()?, correction), how))
            }
            "any" => run(ops::any(x.typed()?), how),
            "all" => run(ops::all(x.typed()?), how),
            _ => Err(invalid!("there is no reduction `{name}`")),
        }
    })
}

#[pyfunction]
pub fn prefix_sum(py: Python<'_>, x: &Tensor, axis: usize) -> PyResult<Tensor> {
    queue(py, [Some(x)], |context| {
        with_type!(any T = x.ty() => {
            ops::prefix_sum(x.typed::<T>()?).axis(axis).run(context).map(Tensor::from)
        })
    })
}

/// Gives the values, and their indices if those are wanted. With `kept`, only the first so many.
#[pyfunction]
pub fn sort(
    py: Python<'_>,
    x: &Tensor,
    axis: usize,
    descending: bool,
    kept: Option<usize>,
    with_indices: bool,
) -> PyResult<(Tensor, Option<Tensor>)> {
    queue(py, [Some(x)], |context| {
        with_type!(any T = x.ty() => {
            let x = x.typed::<T>()?;
            let sort = kept.map_or_else(|| ops::sort(x), |kept| ops::top_k(x, kept));
            let sort = sort.axis(axis).descending(descending);
            if !with_indices {
                return Ok((sort.run(context)?.into(), None));
            }
            let (values, indices) = sort.run_with_indices(context)?;
            Ok((values.into(), Some(indices.into())))
        })
    })
}

#[pyfunction]
pub fn concat(py: Python<'_>, parts: Vec<Py<Tensor>>, axis: usize) -> PyResult<Tensor> {
    queue(py, parts.iter().map(|it| Some(it.get())), |context| {
        let first = parts.first().ok_or_else(|| invalid!("there are no arrays to join"))?;
        with_type!(any T = first.get().ty() => {
            let parts = parts.iter().map(|it| it.get().typed::<T>()).collect::<Result<Vec<_>>>()?;
            ops::concat(parts, axis).run(context).map(Tensor::from)
        })
    })
}

#[pyfunction]
pub fn pad(
    py: Python<'_>,
    x: &Tensor,
    widths: Vec<[usize; 2]>,
    mode: &str,
    value: Number,
) -> PyResult<Tensor> {
    queue(py, [Some(x)], |context| {
        with_type!(any T = x.ty() => {
            let border = match mode {
                "constant" => Border::Constant(T::from_scalar(value.0)?),
                "edge" => Border::Edge,
                "reflect" => Border::Reflect,
                _ => {
                    let modes = "`constant`, `edge` or `reflect`";
                    return Err(invalid!("the mode is {modes}, not `{mode}`"));
                }
            };
            ops::pad(x.typed::<T>()?, &widths).border(border).run(context).map(Tensor::from)
        })
    })
}

/// With `along`, an index picks one element, and otherwise all that lie at its place on the axis.
#[pyfunction]
pub fn gather(
    py: Python<'_>,
    x: &Tensor,
    indices: &Tensor,
    axis: usize,
    along: bool,
) -> PyResult<Tensor> {
    queue(py, [Some(x), Some(indices)], |context| {
        with_type!(any T = x.ty() => {
            let (x, indices) = (x.typed::<T>()?, indices.typed()?);
            let gather = if along {
                ops::gather_along(x, indices, axis)
            } else {
                ops::gather(x, indices).axis(axis)
            };
            gather.run(context).map(Tensor::from)
        })
    })
}

/// Changes `x` in place.
#[pyfunction]
pub fn scatter(
    py: Python<'_>,
    name: &str,
    x: &Tensor,
    indices: &Tensor,
    values: &Tensor,
    axis: usize,
) -> PyResult<()> {
    queue(py, [Some(x), Some(indices), Some(values)], |context| {
        with_type!(any T = x.ty() => {
            let (x, indices, values) = (x.typed::<T>()?, indices.typed()?, values.typed()?);
            let scatter = match name {
                "scatter" => ops::scatter(x, indices, values).axis(axis),
                "scatter_along" => ops::scatter_along(x, indices, values, axis),
                "index_add" => ops::index_add(x, indices, values).axis(axis),
                _ => return Err(invalid!("there is no operation `{name}`")),
            };
            scatter.run_into(context, x)
        })
    })
}
