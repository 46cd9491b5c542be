//! A shader, compiled for an adapter.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;

use super::{Context, transfer::cores};
use crate::{
    error::Result,
    raw::Statistic,
    runtime::{Adapter, KernelOptions, Program},
    scalar::Scalar,
    shader::{Binding, BindingKey, Block, Shader, SpecKey},
};

/// A shader with its entry point, constants and options fixed, compiled for an adapter. It works
/// on all of that adapter's contexts, and clones are cheap. In Vulkan's terms it is a
/// [compute pipeline](https://docs.vulkan.org/spec/latest/chapters/pipelines.html#pipelines-compute)
/// with its layout.
///
/// ```
/// use vkrun::{Context, Shader};
///
/// let shader = Shader::from_glsl(
///     "#version 450
///      layout(local_size_x_id = 0) in;
///      layout(constant_id = 1) const float FACTOR = 1.0;
///      layout(binding = 0) buffer Data { float x[]; };
///      void main() {
///          uint i = gl_GlobalInvocationID.x;
///          if (i < x.length()) x[i] *= FACTOR;
///      }",
/// )?;
/// let ctx = Context::new()?;
/// let builder = ctx.adapter().kernel(&shader).spec("local_size_x", 64).spec("FACTOR", 3.0);
/// // SAFETY: each invocation checks its index, and touches only its own element.
/// let triple = unsafe { builder.name("triple").build()? };
/// assert_eq!(triple.local_size(), [64, 1, 1]);
///
/// let x = ctx.upload(&[1.0f32, 2.0])?;
/// ctx.dispatch(&triple).bind("x", &x).threads(x.len()).run()?;
/// assert_eq!(x.to_vec()?, [3.0, 6.0]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias("CUfunction", "VkPipeline"))]
pub struct Kernel {
    pub(super) program: Arc<Program>,
    pub(super) adapter: Adapter,
}

impl Context {
    /// Compiles a shader with the default options. [`Adapter::kernel`] has the others.
    ///
    /// # Safety
    /// As for [`KernelBuilder::build`].
    ///
    /// # Errors
    /// As for [`KernelBuilder::build`].
    pub unsafe fn kernel(&self, shader: &Shader) -> Result<Kernel> {
        // SAFETY: the caller's promise.
        unsafe { self.adapter().kernel(shader).build() }
    }
}

impl Adapter {
    /// Starts a kernel from a shader.
    pub fn kernel(&self, shader: &Shader) -> KernelBuilder {
        KernelBuilder {
            adapter: self.clone(),
            shader: shader.clone(),
            options: KernelOptions::default(),
        }
    }
}

/// The choices that make a [`Kernel`] of a shader. It comes from [`Adapter::kernel`].
#[derive(Clone, Debug)]
#[must_use]
pub struct KernelBuilder {
    pub(super) adapter: Adapter,
    pub(super) shader: Shader,
    pub(super) options: KernelOptions,
}

impl KernelBuilder {
    /// Names the kernel, for errors, messages and profiles. The default is the shader's name, or
    /// `shader:entry_point` if the shader has several entry points.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.options.name = Some(name.into());
        self
    }

    /// Picks one of several entry points.
    pub fn entry_point(mut self, name: impl Into<String>) -> Self {
        self.options.entry_point = Some(name.into());
        self
    }

    /// Sets a specialisation constant, given by its name or its id.
    pub fn spec<'k>(mut self, constant: impl Into<SpecKey<'k>>, value: impl Into<Scalar>) -> Self {
        let constant = constant.into().to_string();
        self.options.constants.retain(|(name, _)| *name != constant);
        self.options.constants.push((constant, value.into()));
        self
    }

    /// Promises that the shader never writes a binding that it does not mark `readonly`. That saves
    /// barriers, and lets the binding take frozen buffers.
    pub fn read_only<'k>(mut self, binding: impl Into<BindingKey<'k>>) -> Self {
        self.options.bindings.read_only.push(binding.into().to_string());
        self
    }

    /// Whether a written binding may overlap another in part.
    pub fn allow_overlap(mut self, allow: bool) -> Self {
        self.options.bindings.allow_overlap = allow;
        self
    }

    /// Gives a descriptor array its length, where the shader declares none.
    pub fn array_len<'k>(mut self, binding: impl Into<BindingKey<'k>>, len: u32) -> Self {
        self.options.bindings.array_lens.push((binding.into().to_string(), len));
        self
    }

    /// Requires subgroups of this size.
    pub fn subgroup_size(mut self, size: u32) -> Self {
        self.options.pipeline.subgroups.required_size = Some(size);
        self
    }

    /// Whether every invocation of every subgroup must be active at the start. A shader with
    /// cooperative matrices always gets full subgroups.
    pub fn full_subgroups(mut self, full: bool) -> Self {
        self.options.pipeline.subgroups.full = full;
        self
    }

    /// Whether the driver may choose any subgroup size that the device has.
    pub fn varying_subgroup_size(mut self, varying: bool) -> Self {
        self.options.pipeline.subgroups.varying = varying;
        self
    }

    /// With `false`, asks to leave out robust buffer access. It is a hint: only devices with
    /// `pipelineRobustness` can follow it.
    pub fn robust_buffer_access(mut self, robust: bool) -> Self {
        self.options.pipeline.skip_robustness = !robust;
        self
    }

    /// Whether to ask the driver for [`Kernel::statistics`].
    pub fn statistics(mut self, collect: bool) -> Self {
        self.options.pipeline.statistics = collect;
        self
    }

    /// Whether to ask the driver for [`Kernel::isa`].
    pub fn isa(mut self, keep: bool) -> Self {
        self.options.pipeline.isa = keep;
        self
    }

    /// Compiles the kernel, or finds it in the adapter's cache.
    ///
    /// # Safety
    /// A shader is native code, and this is no sandbox. It must be valid SPIR-V for Vulkan. In
    /// every dispatch of the kernel, every invocation, the surplus ones of the last group included,
    /// must stay inside its bindings, write none that is declared read-only, be free of data races
    /// and other undefined behaviour, and end. Robust buffer access limits the damage of an access
    /// out of bounds, but does not permit one. What the shader does with an image (filtering,
    /// atomics, depth comparison) must suit that image's format and its sampler.
    ///
    /// Everything on the host's side is checked at each dispatch: names, types, sizes, alignment,
    /// limits and ownership.
    ///
    /// # Errors
    /// If an option names something that the shader lacks, or the shader needs a feature or
    /// passes a limit of the device.
    pub unsafe fn build(self) -> Result<Kernel> {
        // SAFETY: the caller's promise.
        let program = unsafe { self.adapter.program(&self.shader, &self.options) };
        self.adapter.deliver_messages()?;
        Ok(Kernel { program: program?, adapter: self.adapter })
    }
}

impl Kernel {
    /// Builds many kernels on all cores, and gives each one's result in order.
    ///
    /// # Safety
    /// As for [`KernelBuilder::build`], for each of them.
    pub unsafe fn build_all(
        builders: impl IntoIterator<Item = KernelBuilder>,
    ) -> Vec<Result<Self>> {
        let builders: Vec<_> = builders.into_iter().collect();
        let threads = cores().min(builders.len());
        let (waiting, built) =
            (Mutex::new(builders.into_iter().enumerate()), Mutex::new(Vec::new()));
        let next = || waiting.lock().next();
        super::transfer::on_threads(threads, || {
            while let Some((index, builder)) = next() {
                // SAFETY: the caller's promise.
                let kernel = unsafe { builder.build() };
                built.lock().push((index, kernel));
            }
        });
        let mut built = built.into_inner();
        built.sort_by_key(|&(index, _)| index);
        built.into_iter().map(|(_, kernel)| kernel).collect()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.program.pipeline.name
    }

    /// The shader as the driver got it.
    pub fn shader(&self) -> &Shader {
        &self.program.shader
    }

    /// The size of its workgroups.
    pub fn local_size(&self) -> [u32; 3] {
        self.program.specialization.local_size()
    }

    /// Its bindings, by set and binding.
    pub fn bindings(&self) -> &[Binding] {
        self.program.specialization.bindings()
    }

    /// Its push constants, if it has any.
    pub fn push_constants(&self) -> Option<&Block> {
        self.program.specialization.push_constants()
    }

    /// What the driver says of the compiled code, such as its registers.
    /// It is empty unless [`KernelBuilder::statistics`] asked and the driver can tell.
    pub fn statistics(&self) -> Vec<Statistic> {
        let statistics =
            crate::raw::fork::check().and_then(|()| self.program.pipeline.statistics());
        statistics.unwrap_or_else(|error| {
            log::debug!("kernel `{}` has no statistics: {error}", self.name());
            Vec::new()
        })
    }

    /// The driver's own assembly of the compiled code. It is `None` unless [`KernelBuilder::isa`]
    /// asked and the driver gives it, as Mesa's drivers for GPUs do.
    pub fn isa(&self) -> Option<String> {
        let isa = crate::raw::fork::check().and_then(|()| self.program.pipeline.isa());
        isa.inspect_err(|error| log::debug!("kernel `{}` has no assembly: {error}", self.name()))
            .ok()?
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.name())
            .field("adapter", &self.adapter)
            .finish()
    }
}
