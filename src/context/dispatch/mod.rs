//! The arguments of one dispatch.

mod arguments;
mod finish;
mod owned;

use std::{fmt, panic::Location};

pub use arguments::{Bind, Grid, Value};
pub(crate) use arguments::{Target, sealed::Bind as SealedBind};
use bytemuck::Pod;
pub use owned::Arguments;
use tinyvec::{ArrayVec, TinyVec};

use super::{
    Buffer, Context, Kernel,
    capture::Node,
    command::{Arg, Caller, Label},
};
use crate::{
    error::{Error, Result, ensure, error},
    plan::{
        block::{BlockValues, DispatchValues, Uniform},
        grid::Size,
        signature::{Signature, Slot},
    },
    scalar::ScalarType,
    shader::{BindingKey, BindingKind, Block},
};

/// A kernel and its arguments, from [`Context::dispatch`].
///
/// Nothing happens until [`run`](Self::run), which also reports the first mistake in any of the
/// calls before it. As with [`std::process::Command`], those calls borrow it, so it can be kept in
/// a variable and run again with some arguments changed. After a mistake, every run fails until
/// [`reset`](Self::reset), so that none goes ahead with an argument that was meant to be replaced.
///
/// ```
/// # let shader = vkrun::Shader::from_file("examples/scale.comp")?;
/// let ctx = vkrun::Context::new()?;
/// // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
/// let scale = unsafe { ctx.kernel(&shader)? };
/// let x = ctx.upload(&[1.0f32, 2.0, 3.0])?;
///
/// let mut dispatch = ctx.dispatch(&scale);
/// dispatch.bind("x", &x).threads(x.len());
/// for factor in [2.0f32, 5.0] {
///     dispatch.push("factor", factor).run()?;
/// }
/// assert_eq!(x.to_vec()?, [10.0, 20.0, 30.0]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[must_use = "a dispatch does nothing until it is run"]
pub struct Dispatch<'a> {
    context: &'a Context,
    kernel: &'a Kernel,
    /// In the order of the kernel's signature. Unlike `SmallVec`, `TinyVec` has no `Drop` of its
    /// own, so the borrows end at their last use and `.bind("x", &x.slice(..n)?)` compiles.
    bound: TinyVec<[Option<Arg<'a>>; 8]>,
    /// The buffers that it reaches by address.
    addressed: TinyVec<[Option<Arg<'a>>; 4]>,
    indirect: Option<Arg<'a>>,
    values: DispatchValues,
    label: Option<Label<'a>>,
    caller: Option<Caller>,
    mistake: Option<Error>,
}

impl Context {
    /// Starts a dispatch of `kernel`.
    #[inline]
    #[doc(alias("cudaLaunchKernel", "launch", "vkCmdDispatch"))]
    pub fn dispatch<'a>(&'a self, kernel: &'a Kernel) -> Dispatch<'a> {
        let signature = &kernel.program.signature;
        Dispatch {
            context: self,
            kernel,
            bound: match ArrayVec::try_from_array_len(Default::default(), signature.operand_count) {
                Ok(few) => TinyVec::Inline(few),
                Err(_) => TinyVec::Heap(vec![None; signature.operand_count]),
            },
            addressed: TinyVec::new(),
            indirect: None,
            values: DispatchValues {
                push: signature.push.as_ref().map_or_else(BlockValues::default, BlockValues::new),
                uniforms: Vec::new(),
                size: None,
            },
            label: None,
            caller: None,
            mistake: None,
        }
    }
}

impl<'a> Dispatch<'a> {
    /// Binds a buffer, a contiguous tensor, an image, a sampler or a texel buffer.
    ///
    /// A buffer's scalar type must be the binding's, unless it is `u8` or a struct. The size of a
    /// struct or an array must fit the binding's [stride](crate::Binding::strides_bytes). A binding
    /// that the entry point never uses may be left out.
    #[inline(always)]
    pub fn bind<'k>(
        &mut self,
        binding: impl Into<BindingKey<'k>>,
        resource: impl Bind<'a>,
    ) -> &mut Self {
        self.bind_element(binding, 0, resource)
    }

    /// Binds one element of a descriptor array. Every element must be bound.
    #[inline(always)]
    pub fn bind_element<'k>(
        &mut self,
        binding: impl Into<BindingKey<'k>>,
        element: u32,
        resource: impl Bind<'a>,
    ) -> &mut Self {
        self.place(
            binding.into(),
            element,
            #[inline(always)]
            |target| resource.bind_to(target),
        )
    }

    /// Binds a buffer whatever type the shader declares for it, and says what it really holds.
    ///
    /// It is for kernels that take words and unpack them. With the true type,
    /// [`check_non_finite`](crate::RuntimeConfig::check_non_finite) can look at the buffer.
    #[inline]
    pub fn bind_as<'k, T: Pod>(
        &mut self,
        binding: impl Into<BindingKey<'k>>,
        buffer: &'a Buffer<T>,
        element: ScalarType,
    ) -> &mut Self {
        self.place(binding.into(), 0, |target| {
            let arg = Arg { element: Some(element), ..buffer.arg(target.slot.write) };
            target.slot.check_buffer(arg.offset, arg.size, None)?;
            target.place(0, arg);
            Ok(())
        })
    }

    #[inline(always)]
    fn place(
        &mut self,
        key: BindingKey<'_>,
        element: u32,
        bind: impl FnOnce(&mut Target<'_, 'a>) -> Result<()>,
    ) -> &mut Self {
        let Some(slot) = self.slot(key) else { return self };
        let first = match slot.operand(element) {
            Ok(first) => first,
            Err(mistake) => return self.note(Err(mistake)),
        };
        if !self.values.uniforms.is_empty() {
            self.forget_uniform(first);
        }
        let operands = first.map_or(Default::default(), |first| &mut self.bound[first..]);
        let outcome = bind(&mut Target { slot, operands });
        self.note(outcome)
    }

    /// Sets a push constant: `"n"`, `"inner.scale"` or `"lights[1].color"`. The value must fit the
    /// declared type, as [`Scalar`](crate::Scalar) describes. Every member must be set.
    #[inline]
    pub fn push(&mut self, member: &str, value: impl Value) -> &mut Self {
        self.with_push(|values, block| values.set(block, member, value.scalars()))
    }

    /// Sets all push constants from one value, laid out as the shader's block is.
    #[inline]
    pub fn push_block<T: Pod>(&mut self, value: &T) -> &mut Self {
        self.push_bytes(bytemuck::bytes_of(value))
    }

    /// As [`push_block`](Self::push_block), where the size is not known at compile time.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.with_push(|values, block| values.set_all(block, bytes))
    }

    /// Sets a member of a uniform block, as [`push`](Self::push) does, in place of binding a
    /// buffer.
    pub fn uniform<'k>(
        &mut self,
        binding: impl Into<BindingKey<'k>>,
        member: &str,
        value: impl Value,
    ) -> &mut Self {
        self.with_uniform(binding.into(), |values, block| {
            values.set(block, member, value.scalars())
        })
    }

    /// Sets a whole uniform block from one value, laid out as the shader's block is.
    pub fn uniform_block<'k, T: Pod>(
        &mut self,
        binding: impl Into<BindingKey<'k>>,
        value: &T,
    ) -> &mut Self {
        self.with_uniform(binding.into(), |values, block| {
            values.set_all(block, bytemuck::bytes_of(value))
        })
    }

    /// Runs at least this many invocations: each axis is rounded up to whole workgroups.
    #[inline]
    pub fn threads(&mut self, threads: impl Grid) -> &mut Self {
        self.resize(threads.axes().map(Size::Threads))
    }

    /// Runs this many workgroups.
    #[inline]
    #[doc(alias("gridDim", "blocks"))]
    pub fn groups(&mut self, groups: impl Grid) -> &mut Self {
        self.resize(groups.axes().map(Size::Groups))
    }

    /// Takes the workgroups along x, y and z from a buffer's first three elements, when the
    /// dispatch runs.
    ///
    /// # Safety
    /// They must then be within `max_compute_work_group_count`.
    pub unsafe fn indirect(&mut self, groups: &'a Buffer<u32>) -> &mut Self {
        if groups.len() < 3 {
            let len = groups.len();
            return self.note(Err(error!(
                InvalidArgument,
                "an indirect grid takes 3 elements, but the buffer has {len}"
            )));
        }
        (self.values.size, self.indirect) = (None, Some(groups.arg(false).part(0, 12)));
        self
    }

    /// Declares that the kernel reads a buffer through its [address](Buffer::device_address). The
    /// buffer is then ordered and kept alive as a binding is.
    ///
    /// # Safety
    /// Every address that the kernel follows must lie in a buffer that is declared or bound.
    pub unsafe fn reads<T: Pod>(&mut self, buffer: &'a Buffer<T>) -> &mut Self {
        self.reach(buffer, false)
    }

    /// As [`reads`](Self::reads), for a buffer that the kernel writes, and may read too.
    ///
    /// # Safety
    /// Every address that the kernel writes must lie in a buffer that is declared or bound so.
    pub unsafe fn writes<T: Pod>(&mut self, buffer: &'a Buffer<T>) -> &mut Self {
        self.reach(buffer, true)
    }

    fn reach<T: Pod>(&mut self, buffer: &'a Buffer<T>, write: bool) -> &mut Self {
        let arg = Arg { element: ScalarType::of::<T>(), ..buffer.arg(write) };
        self.addressed.push((!buffer.is_empty()).then_some(arg));
        self
    }

    /// Names the dispatch in messages and profiles, in place of its kernel. It is for one kernel
    /// that serves many operations. The label is formatted only if something observes the
    /// dispatch, or it is captured; its `Display` must not call vkrun.
    #[inline]
    pub fn label(&mut self, label: &'a (impl fmt::Display + Sync)) -> &mut Self {
        self.label = Some(label);
        self
    }

    /// Sets the line that messages and profiles show, in place of the one that calls
    /// [`run`](Self::run). A library passes its user's line here.
    #[inline]
    pub fn called_from(&mut self, caller: &'static Location<'static>) -> &mut Self {
        self.caller = Some(caller);
        self
    }

    /// Forgets every argument and any mistake, as if the dispatch were new.
    pub fn reset(&mut self) -> &mut Self {
        *self = self.context.dispatch(self.kernel);
        self
    }

    /// Checks the arguments, and queues the dispatch.
    ///
    /// # Errors
    /// If an argument is unknown, missing, of the wrong type or size, or another context's; if a
    /// written binding overlaps another in part; or if a limit is passed. Nothing is queued then,
    /// and the context stays usable.
    #[track_caller]
    pub fn run(&mut self) -> Result<()> {
        self.finish(Location::caller(), |command| match command.action.dispatch() {
            Some(dispatch) if dispatch.group_count() == 0 => {
                command.operands.check_owner(&self.context.core)
            }
            _ => self.context.submit(command),
        })
    }

    /// As [`run`](Self::run) in a capture, and gives the node for
    /// [`Graph::update`](crate::Graph::update).
    ///
    /// # Errors
    /// As for `run`, or if this is not a capture.
    #[track_caller]
    pub fn run_updatable(&mut self) -> Result<Node> {
        let capture = self.context.active_capture().ok_or_else(|| {
            error!(InvalidArgument, "`run_updatable` works only in a capture; use `run`")
        })?;
        self.finish(Location::caller(), |command| {
            let original = (self.kernel.program.clone(), self.values.clone());
            capture.add(&self.context.core, command, Some(original))
        })
    }

    #[inline]
    fn signature(&self) -> &'a Signature {
        &self.kernel.program.signature
    }

    #[inline]
    fn resize(&mut self, size: Result<Size>) -> &mut Self {
        let outcome = size.map(|size| (self.values.size, self.indirect) = (Some(size), None));
        self.note(outcome)
    }

    /// Keeps the first mistake for `run`.
    #[inline]
    fn note(&mut self, outcome: Result<()>) -> &mut Self {
        if let Err(mistake) = outcome {
            self.keep(self.with_kernel_name(mistake));
        }
        self
    }

    #[cold]
    fn keep(&mut self, mistake: Error) {
        self.mistake.get_or_insert(mistake);
    }

    #[cold]
    fn with_kernel_name(&self, mistake: Error) -> Error {
        mistake.context(format_args!("kernel `{}`", self.kernel.name()))
    }

    #[inline(always)]
    fn slot(&mut self, key: BindingKey<'_>) -> Option<&'a Slot> {
        // A key that is taken apart first stays in registers, and a literal name a constant.
        let signature = self.signature();
        match key {
            BindingKey::Name(name) => {
                signature.named(name).or_else(|| self.unusual_slot(name.into()))
            }
            BindingKey::Number(set, binding) => {
                signature.at(set, binding).or_else(|| self.unusual_slot((set, binding).into()))
            }
        }
    }

    /// Numbers that are given as text, or a mistake.
    #[cold]
    fn unusual_slot(&mut self, key: BindingKey<'_>) -> Option<&'a Slot> {
        let slot = key.numbers().and_then(|(set, binding)| self.signature().at(set, binding));
        if slot.is_none() {
            self.keep(self.signature().unknown(self.kernel.name(), key));
        }
        slot
    }

    #[cold]
    fn forget_uniform(&mut self, operand: Option<usize>) {
        self.values.uniforms.retain(|uniform| uniform.operand != operand);
    }

    #[inline]
    fn with_push(&mut self, set: impl FnOnce(&mut BlockValues, &Block) -> Result<()>) -> &mut Self {
        let outcome = match &self.signature().push {
            Some(block) => {
                set(&mut self.values.push, block).map_err(|e| e.context("push constants"))
            }
            None => Err(error!(InvalidArgument, "it has no push constants")),
        };
        self.note(outcome)
    }

    fn with_uniform(
        &mut self,
        key: BindingKey<'_>,
        set: impl FnOnce(&mut BlockValues, &Block) -> Result<()>,
    ) -> &mut Self {
        let Some(slot) = self.slot(key) else { return self };
        let outcome = self.set_uniform(slot, set);
        self.note(outcome)
    }

    fn set_uniform(
        &mut self,
        slot: &Slot,
        set: impl FnOnce(&mut BlockValues, &Block) -> Result<()>,
    ) -> Result<()> {
        let binding = &slot.binding;
        let block = binding.block().filter(|_| binding.kind() == BindingKind::UniformBuffer);
        let block = block.ok_or_else(|| slot.wrong_kind("the values of a uniform block"))?;
        ensure!(
            slot.count == 1,
            InvalidArgument,
            "binding {binding} is an array; bind a buffer to each element"
        );
        slot.check_buffer(0, block.size_bytes().into(), None)?;

        let (key, uniforms) = ((binding.set(), binding.binding()), &mut self.values.uniforms);
        let index =
            uniforms.iter().position(|uniform| uniform.key == key).unwrap_or(uniforms.len());
        if index == uniforms.len() {
            uniforms.push(Uniform {
                key,
                operand: slot.operand(0)?,
                values: BlockValues::new(block),
            });
        }
        set(&mut uniforms[index].values, block)
            .map_err(|e| e.context(format_args!("binding {binding}")))
    }
}

impl fmt::Debug for Dispatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatch").field("kernel", self.kernel).finish_non_exhaustive()
    }
}
