//! The checks on a dispatch as a whole, and its form as a command.

use std::{borrow::Cow, panic::Location, sync::Arc};

use smallvec::SmallVec;

use super::{Dispatch, Values};
use crate::{
    context::{
        Context, Kernel,
        handle::{Arg, Handle},
    },
    error::{Error, Result, ensure, error},
    plan::grid,
    raw::Launch,
};

type ArgList<'a> = SmallVec<[Arg<'a>; 8]>;

/// All the operands of a dispatch, in the order that its action documents.
pub(in crate::context) type Args<'a> = std::iter::Copied<std::slice::Iter<'a, Arg<'a>>>;

impl<'a> Dispatch<'a> {
    /// A dispatch that starts from a graph's values, and has nothing bound.
    pub(in crate::context) fn resume(
        context: &'a Context,
        kernel: &'a Kernel,
        values: &Values,
    ) -> Self {
        Self { values: values.clone(), ..context.dispatch(kernel) }
    }

    pub(in crate::context) fn is_of(&self, context: &Context, kernel: &Kernel) -> bool {
        self.context == context && Arc::ptr_eq(&self.kernel.program, &kernel.program)
    }

    /// Takes whatever resources it was not given from `old`, the operands of an earlier launch.
    pub(in crate::context) fn inherit<'b>(self, old: &[Arg<'b>], was_indirect: bool) -> Dispatch<'b>
    where
        'a: 'b,
    {
        let Self { context, kernel, bound, addressed, indirect, values, mistake } = self;
        let (old_bound, rest) = old.split_at(bound.len());
        let (old_addressed, old_indirect) = rest.split_at(rest.len() - usize::from(was_indirect));
        Dispatch {
            bound: bound.into_iter().zip(old_bound).map(|(new, &old)| new.or(Some(old))).collect(),
            addressed: match addressed.is_empty() {
                true => old_addressed.iter().copied().map(Some).collect(),
                false => addressed.iter().flatten().map(|&arg| Some(arg)).collect(),
            },
            indirect: indirect.or(old_indirect.first().copied().filter(|_| values.size.is_none())),
            context,
            kernel,
            values,
            mistake,
        }
    }

    pub(in crate::context) fn into_values(self) -> Values {
        self.values
    }

    /// Checks the dispatch, and hands it to `accept` as a command.
    #[inline]
    pub(in crate::context) fn launch<R>(
        &self,
        caller: &'static Location<'static>,
        accept: impl FnOnce(Launch<'_>, Args<'_>) -> Result<R>,
    ) -> Result<R> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        let launch = self.describe(caller).map_err(|mistake| self.blame(mistake))?;
        let stand_ins;
        let mut args = ArgList::new();
        for arg in self.bound.iter().flatten().filter(|arg| arg.size > 0) {
            args.push(*arg);
        }
        if args.len() < self.bound.len() || !self.values.uniforms.is_empty() {
            stand_ins = self.stand_ins().map_err(|mistake| self.blame(mistake))?;
            args = self.complete(&stand_ins).map_err(|mistake| self.blame(mistake))?;
        }
        self.check_together(&args).map_err(|mistake| self.blame(mistake))?;
        for arg in self.addressed.iter().flatten().chain(&self.indirect) {
            args.push(*arg);
        }
        accept(launch, args.iter().copied())
    }

    #[inline]
    fn describe(&self, caller: &'static Location<'static>) -> Result<Launch<'_>> {
        let (Kernel { program, adapter }, Values { push, size, .. }) = (self.kernel, &self.values);
        ensure!(
            adapter == self.context.adapter(),
            InvalidArgument,
            "it was built for another adapter"
        );
        let push = match &program.signature.push {
            Some(block) => push.finish(block).map_err(|e| e.context("push constants"))?,
            None => &[],
        };
        let max = adapter.physical_device().limits().max_compute_work_group_count;
        let groups =
            size.map(|size| grid::groups(size, self.kernel.local_size(), max)).transpose()?;
        ensure!(
            groups.is_some() || self.indirect.is_some(),
            InvalidArgument,
            "the dispatch has no size; give it `threads` or `groups`"
        );
        Ok(Launch {
            pipeline: Cow::Borrowed(&program.pipeline),
            push: Cow::Borrowed(push),
            groups,
            caller,
        })
    }

    /// Buffers for the operands that have none to bind: uniform values, and empty ranges.
    fn stand_ins(&self) -> Result<Vec<(usize, Arc<Handle>)>> {
        let (core, mut made) = (&self.context.core, Vec::new());
        for uniform in &self.values.uniforms {
            let binding = self.signature().find(uniform.key).map(|slot| &slot.binding);
            if let (Some(operand), Some(block)) = (uniform.operand, binding.and_then(|b| b.block()))
            {
                let bytes = uniform.values.finish(block);
                let bytes = bytes.map_err(|e| e.context(self.signature().describe(operand)))?;
                made.push((operand, Handle::holding(core, bytes)?));
            }
        }
        for (operand, arg) in self.bound.iter().enumerate() {
            if let Some(empty) = arg.filter(|arg| arg.size == 0) {
                empty.check_owner(core)?;
                made.push((operand, Handle::holding(core, &[0])?));
            }
        }
        Ok(made)
    }

    /// Every descriptor's operand, with the stand-ins in their places.
    fn complete<'b>(&'b self, stand_ins: &'b [(usize, Arc<Handle>)]) -> Result<ArgList<'b>> {
        let pick = |(operand, bound): (usize, &Option<Arg<'a>>)| {
            let stand_in = stand_ins.iter().find(|(at, _)| *at == operand);
            stand_in.map(|(_, handle)| Arg::whole(handle, false)).or(*bound).ok_or_else(|| {
                error!(InvalidArgument, "{} is not bound", self.signature().describe(operand))
            })
        };
        self.bound.iter().enumerate().map(pick).collect()
    }

    /// Checks the descriptors' owners and overlaps.
    #[inline]
    fn check_together(&self, args: &[Arg<'_>]) -> Result<()> {
        let signature = self.signature();
        for (i, arg) in args.iter().enumerate() {
            arg.check_owner(&self.context.core).map_err(|e| e.context(signature.describe(i)))?;
            if arg.write
                && !signature.allow_overlap
                && let Some(j) =
                    args.iter().position(|other| arg.overlaps(*other) && !arg.same_range(*other))
            {
                return Err(self.overlap(i.min(j), i.max(j)));
            }
        }
        Ok(())
    }

    #[cold]
    fn overlap(&self, first: usize, second: usize) -> Error {
        let [first, second] = [first, second].map(|operand| self.signature().describe(operand));
        error!(
            InvalidArgument,
            "{first} and {second} overlap in part, and one is written; bind the same range or \
             separate ones, or build the kernel with `allow_overlap`"
        )
    }
}
