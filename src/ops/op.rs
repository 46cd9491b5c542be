//! One run of an operation, as its user sees it.

use std::{fmt, panic::Location};

use super::{dyn_tensor::DynTensor, storage::Storage};
use crate::{Context, PhysicalDevice, Result};

/// What the dispatches of one operation share. It prints as their label in messages and profiles,
/// such as `add f32 [2, 3], [3]` or `cast f32 [8] to f16`.
#[derive(Clone, Copy)]
pub(super) struct Op<'a> {
    pub ctx: &'a Context,
    pub name: &'a (dyn fmt::Display + Sync),
    /// The tensors that the user gave. An option that is not set, or a number, is `None`.
    pub inputs: &'a [Option<&'a DynTensor>],
    pub output: &'a DynTensor,
    /// The user's line.
    pub caller: &'static Location<'static>,
    /// Whether the check for NaN and infinity looks at what its dispatches read and write.
    pub is_checked: bool,
}

impl<'a> Op<'a> {
    #[inline]
    #[track_caller]
    pub fn new(
        ctx: &'a Context,
        name: &'a (dyn fmt::Display + Sync),
        inputs: &'a [Option<&'a DynTensor>],
        output: &'a DynTensor,
    ) -> Self {
        let is_checked = ctx.adapter().settings().checks.non_finite;
        Self { ctx, name, inputs, output, caller: Location::caller(), is_checked }
    }

    /// For dispatches in which a value that is not finite is no accident.
    pub fn unchecked(&self) -> Self {
        Self { is_checked: false, ..*self }
    }

    pub fn device(&self) -> &'a PhysicalDevice {
        self.ctx.physical_device()
    }

    /// New memory for an intermediate result. A kernel must write it before anything reads it.
    pub fn temporary(&self, storage: Storage, shape: &[usize]) -> Result<DynTensor> {
        DynTensor::uninit(self.ctx, storage, shape)
    }
}

impl fmt::Display for Op<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut inputs = self.inputs.iter().flatten();
        let first = inputs.next().unwrap_or(&self.output);
        write!(f, "{} {} {:?}", self.name, first.storage, first.shape())?;
        for input in inputs {
            match input.storage == first.storage {
                true => write!(f, ", {:?}", input.shape())?,
                false => write!(f, ", {} {:?}", input.storage, input.shape())?,
            }
        }
        if self.output.storage != first.storage {
            write!(f, " to {}", self.output.storage)?;
        }
        Ok(())
    }
}
