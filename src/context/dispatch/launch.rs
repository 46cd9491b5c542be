//! The checks on a dispatch as a whole, and its form as a command.

use std::{borrow::Cow, panic::Location, sync::Arc};

use smallvec::SmallVec;

use super::{Dispatch, Values};
use crate::{
    context::{
        Context, Kernel,
        handle::{Arg, Handle},
    },
    error::{Result, ensure, error},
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
        let stand_ins = self.stand_ins().map_err(|mistake| self.blame(mistake))?;
        let mut args = ArgList::new();
        self.gather(&stand_ins, &mut args).map_err(|mistake| self.blame(mistake))?;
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
    #[inline]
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

    #[inline]
    fn gather<'b>(
        &'b self,
        stand_ins: &'b [(usize, Arc<Handle>)],
        args: &mut ArgList<'b>,
    ) -> Result<()> {
        let signature = self.signature();
        for (operand, arg) in self.bound.iter().enumerate() {
            let stand_in = stand_ins.iter().find(|(at, _)| *at == operand);
            let arg = stand_in.map(|(_, handle)| Arg::whole(handle, false)).or(*arg);
            let arg = arg.ok_or_else(|| {
                error!(InvalidArgument, "{} is not bound", signature.describe(operand))
            })?;
            arg.check_owner(&self.context.core)
                .map_err(|e| e.context(signature.describe(operand)))?;
            let clashes = |other: &Arg<'_>| {
                arg.overlaps(*other) && (arg.write || other.write) && !arg.same_range(*other)
            };
            if let Some(other) = args.iter().position(clashes).filter(|_| !signature.allow_overlap)
            {
                let (first, second) = (signature.describe(other), signature.describe(operand));
                return Err(error!(
                    InvalidArgument,
                    "{first} and {second} overlap in part, and one is written; bind the same range \
                     or separate ones, or build the kernel with `allow_overlap`"
                ));
            }
            args.push(arg);
        }
        args.extend(self.addressed.iter().flatten().copied().chain(self.indirect));
        Ok(())
    }
}
