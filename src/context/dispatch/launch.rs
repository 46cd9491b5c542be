//! The checks on a dispatch as a whole, and its form as a command.

use std::{borrow::Cow, panic::Location, slice, sync::Arc};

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

type ArgList<'a> = SmallVec<[Option<Arg<'a>>; 12]>;

/// All the operands of a dispatch, in the order that its action documents.
/// None of them is missing.
#[derive(Clone)]
pub(in crate::context) struct Args<'a>(slice::Iter<'a, Option<Arg<'a>>>);

impl<'a> Iterator for Args<'a> {
    type Item = Arg<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Arg<'a>> {
        *self.0.next()?
    }
}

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
        let (stand_ins, completed);
        let args = if self.is_plain() {
            &self.bound[..]
        } else {
            stand_ins = self.stand_ins().map_err(|mistake| self.blame(mistake))?;
            completed = self.complete(&stand_ins).map_err(|mistake| self.blame(mistake))?;
            &completed[..]
        };
        let descriptors = Args(args[..self.bound.len()].iter());
        self.check_together(descriptors).map_err(|mistake| self.blame(mistake))?;
        accept(launch, Args(args.iter()))
    }

    /// Whether its operands are just those that were bound.
    #[inline]
    fn is_plain(&self) -> bool {
        self.bound.iter().all(|arg| arg.as_ref().is_some_and(|arg| arg.size > 0))
            && self.values.uniforms.is_empty()
            && self.addressed.is_empty()
            && self.indirect.is_none()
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
            let binding =
                self.signature().at(uniform.key.0, uniform.key.1).map(|slot| &slot.binding);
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

    /// Every operand, with the stand-ins in their places.
    fn complete<'b>(&'b self, stand_ins: &'b [(usize, Arc<Handle>)]) -> Result<ArgList<'b>> {
        let mut args = ArgList::from_slice(&self.bound);
        for (operand, handle) in stand_ins {
            args[*operand] = Some(Arg::whole(handle, false));
        }
        if let Some(missing) = args.iter().position(Option::is_none) {
            let missing = self.signature().describe(missing);
            return Err(error!(InvalidArgument, "{missing} is not bound"));
        }
        args.extend(self.addressed.iter().chain([&self.indirect]).copied().filter(Option::is_some));
        Ok(args)
    }

    /// Checks the descriptors' owners and overlaps.
    #[inline]
    fn check_together(&self, args: Args<'_>) -> Result<()> {
        let signature = self.signature();
        if self.kernel.program.pipeline.samples {
            crate::context::image::check_sampling(signature, args.0.as_slice())?;
        }
        for (i, arg) in args.clone().enumerate() {
            arg.check_owner(&self.context.core).map_err(|e| e.context(signature.describe(i)))?;
            if arg.write
                && !signature.allow_overlap
                && let Some(j) =
                    args.clone().position(|other| arg.overlaps(other) && !arg.same_range(other))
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
