//! What follows the sums of a product.

use std::ops::Range;

use super::tiling::{Method, Tiling};
use crate::{
    Result,
    ops::{
        Activation, dyn_tensor::DynTensor, formula::Builder, kernel::max_bindings, op::Op,
        storage::Storage,
    },
};

/// The bindings of a kernel that has both a bias and a residual.
const ALL_BINDINGS: usize = 5;

/// `activation(sums + bias) + residual`.
#[derive(Clone, Default)]
pub(in crate::ops) struct Epilogue {
    /// Along the result's last axis.
    pub bias: Option<DynTensor>,
    pub activation: Option<Activation>,
    /// It has the result's shape.
    pub residual: Option<DynTensor>,
}

impl Epilogue {
    pub(super) fn is_sum(&self) -> bool {
        self.bias.is_none() && self.activation.is_none()
    }

    /// For a range along an axis of a result of rank `rank`.
    pub fn slice(&self, rank: usize, axis: usize, range: Range<usize>) -> Result<Self> {
        let bias = match &self.bias {
            Some(bias) if axis + 1 == rank => Some(bias.slice(0, range.clone())?),
            bias => bias.clone(),
        };
        let residual = self.residual.as_ref().map(|it| it.slice(axis, range)).transpose()?;
        Ok(Self { bias, residual, ..*self })
    }

    /// Whether the kernel of `tiling` can do it, on its way to `out`.
    pub(super) fn fuses(&self, op: &Op, tiling: &Tiling, out: &DynTensor) -> bool {
        if tiling.method == Method::Double {
            return self.is_sum() && self.residual.is_none() && out.storage == Storage::F64;
        }
        let refuses = matches!(tiling.method, Method::Workgroup { .. }) && self.residual.is_some();
        !refuses && self.fuses_with_floats(op, out)
    }

    /// The same, for the kernels that finish through `matmul.glsl`.
    pub(super) fn fuses_with_floats(&self, op: &Op, out: &DynTensor) -> bool {
        let takes_residual = self.residual.as_ref().is_none_or(|residual| {
            out.layout.steps_like(&residual.layout)
                && (self.bias.is_none() || max_bindings(op.device()) >= ALL_BINDINGS)
        });
        let mut tensors = [out].into_iter().chain(&self.bias).chain(&self.residual);
        takes_residual && tensors.all(|tensor| tensor.storage != Storage::F64)
    }

    /// Does it in a dispatch of its own.
    pub fn apply(&self, op: &Op, sums: &DynTensor, out: &DynTensor) -> Result<()> {
        let terms = Builder::default();
        let plus = |value, addend: &Option<DynTensor>| {
            addend.iter().fold(value, |value, addend| value + terms.read(addend).cast(sums.storage))
        };
        let biased = plus(terms.read(sums), &self.bias);
        let activated = self.activation.map_or(biased, |it| biased.apply(it.function()));
        plus(activated, &self.residual).store(op, out)
    }
}
