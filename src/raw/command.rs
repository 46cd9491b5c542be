//! Commands as data. Eager work and graphs share this one form.

use std::{borrow::Cow, panic::Location, sync::Arc};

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

    #[inline]
    pub(crate) fn access(&self) -> Access {
        let range = self.offset..self.offset + self.size;
        Access { memory: self.resource.id(), range, write: self.write }
    }
}

/// What a command does with its operands.
#[derive(Clone)]
pub(crate) enum Action<'a> {
    /// The operands are the descriptors in the signature's order, then any buffers reached by
    /// address, then the arguments of an indirect grid.
    Dispatch(Launch<'a>),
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
}

/// One dispatch, less its operands.
#[derive(Clone)]
pub(crate) struct Launch<'a> {
    pub pipeline: Cow<'a, Arc<Pipeline>>,
    pub push: Cow<'a, [u8]>,
    /// `None` for an indirect dispatch.
    pub groups: Option<[u32; 3]>,
    /// The line of the program that asked for it.
    pub caller: &'static Location<'static>,
}

impl Launch<'_> {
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
    pub(crate) fn cost<'a>(&self, operands: impl Iterator<Item = Operand<'a>>) -> f32 {
        match self {
            Self::Dispatch(launch) => launch.pipeline.cost.of(launch.group_count()),
            _ => transfer_cost(operands.map(|operand| operand.size).max().unwrap_or(0)),
        }
    }

    pub(crate) fn into_owned(self) -> Action<'static> {
        match self {
            Self::Dispatch(Launch { pipeline, push, groups, caller }) => Action::Dispatch(Launch {
                pipeline: Cow::Owned(pipeline.into_owned()),
                push: Cow::Owned(push.into_owned()),
                groups,
                caller,
            }),
            Self::Copy => Action::Copy,
            Self::Fill(word) => Action::Fill(word),
            Self::PrepareImage => Action::PrepareImage,
            Self::ClearImage => Action::ClearImage,
            Self::CopyToImage => Action::CopyToImage,
            Self::CopyFromImage => Action::CopyFromImage,
        }
    }
}
