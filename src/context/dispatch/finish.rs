//! The checks on a dispatch as a whole, and its form as a command.

use std::{borrow::Cow, slice, sync::Arc};

use smallvec::SmallVec;

use super::Dispatch;
use crate::{
    context::{
        Context, Kernel,
        command::{Arg, Caller, Command, List, Operands},
        handle::Handle,
        image::check_sampling,
    },
    error::{Error, Result, ensure, error},
    plan::{block::DispatchValues, grid},
    raw::{Action, DispatchCall},
};

impl<'a> Dispatch<'a> {
    /// A dispatch that starts from a graph's values, and has nothing bound.
    pub(in crate::context) fn resume(
        context: &'a Context,
        kernel: &'a Kernel,
        values: &DispatchValues,
    ) -> Self {
        Self { values: values.clone(), ..context.dispatch(kernel) }
    }

    pub(in crate::context) fn is_of(&self, context: &Context, kernel: &Kernel) -> bool {
        self.context == context && Arc::ptr_eq(&self.kernel.program, &kernel.program)
    }

    /// Takes whatever it was not given from `old`, an earlier command of the same kernel.
    pub(in crate::context) fn inherit<'b>(self, old: &Command<'b>) -> Dispatch<'b>
    where
        'a: 'b,
    {
        let Operands { bound, addressed, indirect } = old.operands;
        Dispatch {
            bound: self.bound.into_iter().zip(bound).map(|(new, &old)| new.or(Some(old))).collect(),
            addressed: match self.addressed.is_empty() {
                true => addressed.iter().copied().map(Some).collect(),
                false => self.addressed.iter().flatten().map(|&arg| Some(arg)).collect(),
            },
            indirect: self.indirect.or(indirect.copied().filter(|_| self.values.size.is_none())),
            label: self.label.or(old.label),
            context: self.context,
            kernel: self.kernel,
            values: self.values,
            caller: self.caller,
            mistake: self.mistake,
        }
    }

    pub(in crate::context) fn into_values(self) -> DispatchValues {
        self.values
    }

    /// Checks the dispatch, and hands it to `accept` as a command.
    #[inline]
    pub(in crate::context) fn finish<R>(
        &self,
        caller: Caller,
        accept: impl FnOnce(&Command<'_>) -> Result<R>,
    ) -> Result<R> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        let with_kernel_name = |mistake| self.with_kernel_name(mistake);
        let action = Action::Dispatch(self.describe().map_err(with_kernel_name)?);

        let (placeholders, completed);
        let bound = match self.bound_as_given() {
            Some(bound) => bound,
            None => {
                placeholders = self.placeholders().map_err(with_kernel_name)?;
                completed = self.complete(&placeholders).map_err(with_kernel_name)?;
                &completed[..]
            }
        };
        self.check_together(bound).map_err(with_kernel_name)?;

        let mut addressed = SmallVec::<[Arg<'_>; 4]>::new();
        for arg in self.addressed.iter().flatten() {
            addressed.push(*arg);
        }
        let operands = Operands { bound, addressed: &addressed, indirect: self.indirect.as_ref() };
        let caller = self.caller.unwrap_or(caller);
        accept(&Command { action: &action, operands, label: self.label, caller })
            .map_err(|error| self.name_the_binding(bound, error))
    }

    /// The descriptors, if every one is bound and none needs a placeholder.
    #[inline(always)]
    fn bound_as_given(&self) -> Option<&[Arg<'a>]> {
        const { assert!(size_of::<Option<Arg<'_>>>() == size_of::<Arg<'_>>()) };
        let bound = self.bound.as_slice();
        let is_plain = self.values.uniforms.is_empty()
            && bound.iter().all(|arg| arg.as_ref().is_some_and(|arg| arg.size > 0));
        // SAFETY: every element is `Some`, and so holds an `Arg`, which is as large as the element
        // and therefore starts where it does. Copying them out would show in a dispatch's time.
        is_plain.then(|| unsafe { slice::from_raw_parts(bound.as_ptr().cast(), bound.len()) })
    }

    /// If a command was refused for a descriptor's owner, the error with the binding's name.
    #[cold]
    fn name_the_binding(&self, bound: &[Arg<'_>], error: Error) -> Error {
        let refusal = |(operand, arg): (usize, &Arg<'_>)| {
            let refusal = arg.check_owner(&self.context.core).err()?;
            Some(self.with_kernel_name(refusal.context(self.signature().describe(operand))))
        };
        bound.iter().enumerate().find_map(refusal).unwrap_or(error)
    }

    #[inline(always)]
    fn describe(&self) -> Result<DispatchCall<'_>> {
        let Kernel { program, adapter, .. } = self.kernel;
        let DispatchValues { push, size, .. } = &self.values;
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
        Ok(DispatchCall {
            pipeline: Cow::Borrowed(&program.pipeline),
            push: Cow::Borrowed(push),
            groups,
        })
    }

    /// Buffers for the operands that have none to bind: uniform values, and empty ranges.
    fn placeholders(&self) -> Result<Vec<(usize, Arc<Handle>)>> {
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

    /// Every descriptor, with the placeholders in their places.
    fn complete<'b>(&'b self, placeholders: &'b [(usize, Arc<Handle>)]) -> Result<List<Arg<'b>>> {
        let mut args = List::<Option<Arg<'b>>>::from_slice(&self.bound);
        for (operand, handle) in placeholders {
            args[*operand] = Some(Arg::whole(handle, false));
        }
        let missing = |operand| {
            error!(InvalidArgument, "{} is not bound", self.signature().describe(operand))
        };
        args.iter().enumerate().map(|(operand, arg)| arg.ok_or_else(|| missing(operand))).collect()
    }

    /// Checks the descriptors' samplers and overlaps.
    #[inline(always)]
    fn check_together(&self, args: &[Arg<'_>]) -> Result<()> {
        let signature = self.signature();
        if self.kernel.program.pipeline.samples {
            check_sampling(signature, args)?;
        }
        for (i, arg) in args.iter().enumerate() {
            if arg.write
                && !signature.allow_overlap
                && let Some(j) =
                    args.iter().position(|&other| arg.overlaps(other) && !arg.same_range(other))
            {
                return Err(self.overlap(i.min(j), i.max(j)));
            }
        }
        Ok(())
    }

    #[cold]
    fn overlap(&self, first: usize, second: usize) -> Error {
        let [first, second] = [first, second].map(|operand| self.signature().describe(operand));
        // The tool and Python replace the last words with their own.
        error!(
            InvalidArgument,
            "{first} and {second} overlap in part, and one is written; bind the same range or \
             separate ones, or build the kernel with `allow_overlap(true)`"
        )
    }
}
