//! The one form of all work: a dispatch, a copy, a fill, or the application's own commands.

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    panic::Location,
    slice,
    sync::{Arc, atomic::Ordering},
};

use smallvec::SmallVec;

use super::{
    core::Core,
    handle::{Handle, Sharing},
};
use crate::{
    error::{Result, ensure},
    raw::{Action, Operand, Resource},
    scalar::ScalarType,
};

/// The line of the program that asked for some work.
pub(super) type Caller = &'static Location<'static>;

/// What messages and profiles call a command. It is formatted only if one of them needs it.
pub(super) type Label<'a> = &'a (dyn fmt::Display + Sync);

/// The operands of most commands fit in this without an allocation.
pub(super) type List<T> = SmallVec<[T; 13]>;

/// A piece of work whose arguments have been checked against Vulkan's rules. Who may use them is
/// checked when it is queued or captured.
pub(super) struct Command<'a> {
    pub action: &'a Action<'a>,
    pub operands: Operands<'a>,
    pub label: Option<Label<'a>>,
    pub caller: Caller,
}

impl<'a> Command<'a> {
    /// A copy, a fill or raw commands, on the operands that `action` documents.
    #[track_caller]
    pub(super) fn transfer(action: &'a Action<'a>, bound: &'a [Arg<'a>]) -> Self {
        let operands = Operands { bound, addressed: &[], indirect: None };
        Self { action, operands, label: None, caller: Location::caller() }
    }

    /// Its label, or else the name of its kernel or its action.
    pub(super) fn name(&self) -> Cow<'a, str> {
        match self.label {
            Some(label) => label.to_string().into(),
            None => self.action.name().into(),
        }
    }
}

/// All that a command uses, grouped by the way that it reaches them.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    /// The descriptors of a dispatch, in the order of its kernel's signature, or the source and
    /// the target of a transfer.
    pub bound: &'a [Arg<'a>],
    /// The buffers that a kernel reaches through their addresses.
    pub addressed: &'a [Arg<'a>],
    /// The buffer that holds the grid of an indirect dispatch.
    pub indirect: Option<&'a Arg<'a>>,
}

impl<'a> Operands<'a> {
    /// The groups, in the order in which [`Action`] expects them.
    #[inline(always)]
    fn groups(self) -> [&'a [Arg<'a>]; 3] {
        [self.bound, self.addressed, self.indirect.map_or(&[], slice::from_ref)]
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Arg<'a>> + Clone {
        self.groups().into_iter().flatten().copied()
    }

    /// Checks that `core`'s work may use them all.
    pub(super) fn check_owner(self, core: &Arc<Core>) -> Result<()> {
        self.iter().try_for_each(|arg| arg.check_owner(core))
    }

    /// Appends each one's memory to `resolved`, as [`Arg::resolve`] gives it.
    #[inline(always)]
    pub(super) fn resolve(self, core: &Arc<Core>, resolved: &mut List<Operand<'a>>) -> Result<()> {
        for group in self.groups() {
            for arg in group {
                resolved.push(arg.resolve(core)?);
            }
        }
        Ok(())
    }
}

/// A command that keeps its operands alive, so that it can be queued later and many times.
#[derive(Clone)]
pub(super) struct OwnedCommand {
    pub action: Action<'static>,
    /// In the order of [`Operands::iter`].
    pub args: SmallVec<[OwnedArg; 3]>,
    bound_count: usize,
    addressed_count: usize,
    pub label: Option<Arc<str>>,
    pub caller: Caller,
}

impl OwnedCommand {
    pub(super) fn new(command: &Command<'_>) -> Self {
        let own = |Arg { handle, offset, size, write, element }| OwnedArg {
            handle: Arc::clone(handle),
            offset,
            size,
            write,
            element,
        };
        Self {
            action: command.action.clone().into_owned(),
            args: command.operands.iter().map(own).collect(),
            bound_count: command.operands.bound.len(),
            addressed_count: command.operands.addressed.len(),
            label: command.label.map(|label| label.to_string().into()),
            caller: command.caller,
        }
    }

    /// Calls `work` with it as an ordinary command.
    pub(super) fn with_command<R>(&self, work: impl FnOnce(&Command<'_>) -> R) -> R {
        let args: List<Arg<'_>> = self.args.iter().map(OwnedArg::get).collect();
        let (bound, rest) = args.split_at(self.bound_count);
        let (addressed, rest) = rest.split_at(self.addressed_count);
        work(&Command {
            action: &self.action,
            operands: Operands { bound, addressed, indirect: rest.first() },
            label: self.label.as_ref().map(|label| label as Label<'_>),
            caller: self.caller,
        })
    }
}

/// An [`Arg`] that keeps its handle alive.
#[derive(Clone)]
pub(super) struct OwnedArg {
    pub handle: Arc<Handle>,
    offset: u64,
    size: u64,
    pub write: bool,
    element: Option<ScalarType>,
}

impl OwnedArg {
    pub(super) fn get(&self) -> Arg<'_> {
        let Self { ref handle, offset, size, write, element } = *self;
        Arg { handle, offset, size, write, element }
    }
}

/// A command's use of a range of a handle.
#[derive(Clone, Copy)]
pub(super) struct Arg<'a> {
    pub handle: &'a Arc<Handle>,
    pub offset: u64,
    pub size: u64,
    pub write: bool,
    /// The type of the numbers in it, where the program has said so. Otherwise the shader's
    /// declaration counts.
    pub element: Option<ScalarType>,
}

impl<'a> Arg<'a> {
    #[inline]
    pub(super) fn whole(handle: &'a Arc<Handle>, write: bool) -> Self {
        Self { handle, offset: 0, size: handle.size, write, element: None }
    }

    /// Checks that `core`'s work may use it in this way.
    #[inline]
    pub(super) fn check_owner(self, core: &Arc<Core>) -> Result<()> {
        if self.is_owned_by(core) { Ok(()) } else { self.check_sharing(core) }
    }

    #[inline]
    fn is_owned_by(self, core: &Arc<Core>) -> bool {
        self.handle.sharing == Sharing::Owned && Arc::ptr_eq(&self.handle.core, core)
    }

    #[inline(never)]
    fn check_sharing(self, core: &Arc<Core>) -> Result<()> {
        let handle = &**self.handle;
        ensure!(
            handle.core.adapter == core.adapter,
            InvalidArgument,
            "{handle} belongs to a context of another adapter; bring its contents over with \
             `copy_from`"
        );
        ensure!(
            handle.sharing != Sharing::Owned,
            InvalidArgument,
            "{handle} belongs to another context; use `move_to`, `freeze` or `copy_from`"
        );
        ensure!(
            handle.sharing == Sharing::Shared || !self.write,
            InvalidArgument,
            "{handle} is frozen, so it cannot be written; declare the binding `readonly`, or use a \
             copy"
        );
        Ok(())
    }

    /// Checks that `core`'s work may use it in this way right now. Its streams must be locked.
    #[inline]
    pub(super) fn check(self, core: &Arc<Core>) -> Result<()> {
        self.resolve(core).map(drop)
    }

    /// `None` only where [`Self::check`] fails.
    #[inline]
    pub(super) fn operand(self) -> Option<Operand<'a>> {
        self.handle.resource.get().map(|resource| self.on(resource))
    }

    /// As [`Self::check`], and gives the operand.
    #[inline]
    pub(super) fn resolve(self, core: &Arc<Core>) -> Result<Operand<'a>> {
        self.check_owner(core)?;
        match self.operand() {
            Some(operand) if !self.handle.mapped.load(Ordering::Acquire) => Ok(operand),
            _ => Err(self.handle.unavailable()),
        }
    }

    #[inline]
    pub(super) fn on(self, resource: &'a Arc<Resource>) -> Operand<'a> {
        Operand { resource, offset: self.offset, size: self.size, write: self.write }
    }

    /// Tells the sanitizer that all of it has been written.
    #[inline]
    pub(super) fn note_written(self) {
        self.handle.written.update(|bytes| bytes.set(self.offset..self.offset + self.size, true));
    }

    /// Tells the sanitizer that it has become a copy of `source`, unwritten bytes included.
    pub(super) fn note_copy_of(self, source: Arg<'_>) {
        let unwritten = source
            .unwritten()
            .into_iter()
            .map(|run| run.start + self.offset..run.end + self.offset);
        self.note_written();
        if source.handle.written.has_unset() {
            self.handle.written.unset(self.handle.size, unwritten);
        }
    }

    /// The runs of its bytes that the sanitizer knows were never written, counted from its start.
    pub(super) fn unwritten(self) -> Vec<Range<u64>> {
        let runs = self.handle.written.unwritten(self.offset..self.offset + self.size);
        runs.into_iter().map(|run| run.start - self.offset..run.end - self.offset).collect()
    }

    /// `size` bytes of it, from its byte `start`.
    pub(super) fn part(self, start: u64, size: u64) -> Self {
        Self { offset: self.offset + start, size, ..self }
    }

    #[inline]
    pub(super) fn overlaps(self, other: Arg<'_>) -> bool {
        Arc::ptr_eq(self.handle, other.handle)
            && self.offset.max(other.offset)
                < (self.offset + self.size).min(other.offset + other.size)
    }

    #[inline]
    pub(super) fn same_range(self, other: Arg<'_>) -> bool {
        Arc::ptr_eq(self.handle, other.handle)
            && (self.offset, self.size) == (other.offset, other.size)
    }
}
