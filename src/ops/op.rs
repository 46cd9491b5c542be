//! One run of an operation, as its user sees it.

use std::{fmt, panic::Location};

use super::dyn_tensor::DynTensor;
use crate::Context;

/// What the dispatches of one operation share. It prints as their label in messages and profiles,
/// such as `add f32 [2, 3], [3]` or `cast f32 [8] to f16`.
pub(super) struct Op<'a> {
    pub ctx: &'a Context,
    pub name: &'static str,
    /// The tensors that the user gave. An option that is not set, or a number, is `None`.
    pub inputs: &'a [Option<&'a DynTensor>],
    pub output: &'a DynTensor,
    /// The user's line.
    pub caller: &'static Location<'static>,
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
