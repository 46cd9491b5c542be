//! Commands as data. Eager work and graphs share this one form.

use std::{borrow::Cow, sync::Arc};

use super::{Pipeline, Resource};
use crate::plan::{hazards::Access, pacer::transfer_cost};

/// A command's use of a range of a resource. An image or a sampler counts as one byte.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub resource: &'a Arc<Resource>,
    pub offset: u64,
    /// Never 0.
    pub size: u64,
    pub write: bool,
}

impl<'a> Operand<'a> {
    pub(crate) fn read(resource: &'a Arc<Resource>, offset: u64, size: u64) -> Self {
        Self { resource, offset, size, write: false }
    }

    pub(crate) fn write(resource: &'a Arc<Resource>, offset: u64, size: u64) -> Self {
        Self { resource, offset, size, write: true }
    }

    /// `memory` is the number by which the caller knows the resource.
    #[inline]
    pub(crate) fn access(&self, memory: usize) -> Access {
        Access { memory, range: self.offset..self.offset + self.size, write: self.write }
    }
}

/// What a command does with its operands.
#[derive(Clone)]
pub(crate) enum Action<'a> {
    /// The operands are the descriptors in the signature's order, then the sanitizer's buffer if
    /// the kernel has one, then any buffers reached by address, then the arguments of an indirect
    /// grid.
    Dispatch(DispatchCall<'a>),
    /// From the first buffer to the second.
    Copy,
    /// Repeats a word over the buffer.
    Fill(u32),
    /// Brings a new image into the general layout, which it keeps from then on.
    PrepareImage,
    /// Zeroes the image.
    ClearImage,
    /// From the buffer to the image.
    CopyToImage,
    /// From the image to the buffer.
    CopyFromImage,
    /// The application's own commands, which it writes into the command buffer itself.
    Raw,
}

/// One dispatch, less its operands.
#[derive(Clone)]
pub(crate) struct DispatchCall<'a> {
    pub pipeline: Cow<'a, Arc<Pipeline>>,
    pub push: Cow<'a, [u8]>,
    /// `None` for an indirect dispatch.
    pub groups: Option<[u32; 3]>,
}

impl DispatchCall<'_> {
    /// The work that pacing counts. An indirect grid is unknown, so it counts as one group.
    #[inline]
    pub(crate) fn group_count(&self) -> u64 {
        self.groups
            .map_or(1, |groups| groups.into_iter().fold(1, |n: u64, g| n.saturating_mul(g.into())))
    }
}

impl Action<'_> {
    /// The expected GPU time in nanoseconds, given the operands.
    #[inline]
    pub(crate) fn cost(&self, operands: &[Operand<'_>]) -> f32 {
        match self {
            Self::Dispatch(call) => call.pipeline.cost.of(call.group_count()),
            _ => transfer_cost(operands.iter().map(|operand| operand.size).max().unwrap_or(0)),
        }
    }

    /// The name of its kernel, or of what it does.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Dispatch(call) => &call.pipeline.name,
            Self::Copy | Self::CopyToImage | Self::CopyFromImage => "copy",
            Self::Fill(_) | Self::ClearImage => "fill",
            Self::PrepareImage => "prepare image",
            Self::Raw => "raw commands",
        }
    }

    #[inline]
    pub(crate) fn dispatch(&self) -> Option<&DispatchCall<'_>> {
        if let Self::Dispatch(call) = self { Some(call) } else { None }
    }

    pub(crate) fn into_owned(self) -> Action<'static> {
        match self {
            Self::Dispatch(DispatchCall { pipeline, push, groups }) => {
                Action::Dispatch(DispatchCall {
                    pipeline: Cow::Owned(pipeline.into_owned()),
                    push: Cow::Owned(push.into_owned()),
                    groups,
                })
            }
            Self::Copy => Action::Copy,
            Self::Fill(word) => Action::Fill(word),
            Self::PrepareImage => Action::PrepareImage,
            Self::ClearImage => Action::ClearImage,
            Self::CopyToImage => Action::CopyToImage,
            Self::CopyFromImage => Action::CopyFromImage,
            Self::Raw => Action::Raw,
        }
    }
}
