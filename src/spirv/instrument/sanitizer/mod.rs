//! Rewrites a kernel so that it checks itself as it runs.
//!
//! The checks are ordinary GLSL, in `shaders/sanitizer`. The pass links those functions into the
//! module, and puts calls to them around the instructions that can go wrong. They share one hidden
//! storage buffer, which holds their parameters, the log of findings and the shadow memory.
//! [`Instrumentation`] tells the host how to lay that buffer out, and how to read the log.

#![cfg_attr(not(feature = "sanitize"), allow(dead_code, reason = "only the pass uses these"))]

mod modes;
#[cfg(feature = "sanitize")]
mod pass;
mod sites;

use std::collections::HashMap;

pub use modes::{SanitizerMode, SanitizerModes};
#[cfg(feature = "sanitize")]
pub(crate) use pass::sanitize;
#[cfg(feature = "sanitize")]
use sites::Path;
pub(crate) use sites::{Check, Place, Site, Verdict};

/// Without the feature no runtime has the sanitizer on, so nothing calls this.
#[cfg(not(feature = "sanitize"))]
pub(crate) fn sanitize(
    _: &[u32],
    _: &Request<'_>,
) -> crate::error::Result<(Vec<u32>, Instrumentation)> {
    Err(crate::error::error!(Unsupported, "vkrun was built without the feature `sanitize`"))
}

/// All that the pass needs to know besides the module.
pub(crate) struct Request<'a> {
    pub modes: SanitizerModes,
    pub entry_point: &'a str,
    /// The values of the integer constants after specialisation, by their ids.
    pub integers: HashMap<u32, i128>,
    pub descriptors: Vec<Descriptor<'a>>,
    /// The set and the binding for the hidden buffer.
    pub hidden: (u32, u32),
    /// A compiled form of `shaders/sanitizer/library.comp`.
    pub library: &'a [u32],
    pub has_int64: bool,
    pub has_subgroup_ballot: bool,
    pub has_subgroup_arithmetic: bool,
}

/// A binding that the kernel uses.
pub(crate) struct Descriptor<'a> {
    pub set: u32,
    pub binding: u32,
    pub name: &'a str,
    /// Its place among the operands of a dispatch, and the length of its array.
    pub first_operand: u32,
    pub count: u32,
    pub is_writable: bool,
}

/// What the pass has added to a kernel.
///
/// The checks know memory by *regions*. Region 0 is empty. The shared variables come next, then the
/// dispatch's bound operands, and then the buffers that an address may point into.
#[derive(Debug, Default)]
pub(crate) struct Instrumentation {
    /// What each record of the log is about.
    pub sites: Vec<Site>,
    /// A key in the shadow memory names an access by a tag, counted from 1. These are the tags'
    /// records.
    pub tags: Vec<u32>,
    pub shared: Vec<SharedVariable>,
    /// By operand. Those past the end are not accessed.
    pub bound: Vec<Usage>,
    /// The accesses through addresses.
    pub addressed: Usage,
    /// For each [`Space`], the bytes that count as one location: the size of the smallest access.
    pub cell_bytes: [u32; 2],
    /// The places at which all of a workgroup must arrive equally often.
    pub barrier_sites: u32,
    pub has_workgroup_barriers: bool,
    pub has_subgroup_barriers: bool,
    /// What cannot be checked, in sentences.
    pub gaps: Vec<String>,
}

impl Instrumentation {
    pub(crate) fn first_bound_region(&self) -> u32 {
        1 + self.shared.len() as u32
    }
}

#[derive(Debug)]
pub(crate) struct SharedVariable {
    pub size_bytes: u32,
    pub usage: Usage,
}

/// The two kinds of memory that invocations share. The numbers are those of the GLSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Shared,
    Buffer,
}

/// The numbers are those of `race.glsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AccessKind {
    Write,
    Read,
    AtomicWrite,
    AtomicRead,
}

impl AccessKind {
    pub(crate) const ALL: [Self; 4] =
        [Self::Write, Self::Read, Self::AtomicWrite, Self::AtomicRead];

    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite)
    }

    fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicWrite | Self::AtomicRead)
    }

    fn conflicts_with(self, other: Self) -> bool {
        (self.writes() || other.writes()) && !(self.is_atomic() && other.is_atomic())
    }
}

/// How a kernel uses some memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// One bit for each [`AccessKind`].
    kinds: u8,
    /// Whether it may get values in a way that the checks do not see.
    pub has_unseen_writes: bool,
}

impl Usage {
    pub(crate) fn of(kind: AccessKind) -> Self {
        Self { kinds: 1 << kind as u8, has_unseen_writes: false }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        let has_unseen_writes = self.has_unseen_writes || other.has_unseen_writes;
        Self { kinds: self.kinds | other.kinds, has_unseen_writes }
    }

    pub(crate) fn without_writes(self) -> Self {
        self.kinds().filter(|kind| !kind.writes()).map(Self::of).fold(Self::default(), Self::and)
    }

    pub(crate) fn kinds(self) -> impl Iterator<Item = AccessKind> {
        AccessKind::ALL.into_iter().filter(move |&kind| self.kinds >> kind as u8 & 1 == 1)
    }

    /// The bits of those of its kinds that can race with `kind`.
    fn conflicts(self, kind: AccessKind) -> u32 {
        self.kinds().filter(|&it| it.conflicts_with(kind)).map(|it| 1 << it as u8).sum()
    }

    pub(crate) fn can_race(self) -> bool {
        self.kinds().any(|kind| self.conflicts(kind) != 0)
    }
}
