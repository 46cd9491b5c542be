//! A shader, compiled for an adapter.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;

use super::{Context, transfer::cores};
use crate::{
    error::Result,
    raw::Statistic,
    runtime::{Adapter, Program, Recipe},
    scalar::Scalar,
    shader::{Binding, BindingKey, Block, Shader, SpecKey},
};

/// A shader with its entry point, constants and options fixed, compiled for an adapter. It works
/// on all of that adapter's contexts, and clones are cheap.
#[derive(Clone)]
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
        KernelBuilder { adapter: self.clone(), shader: shader.clone(), recipe: Recipe::default() }
    }
}

/// The choices that make a [`Kernel`] of a shader. It comes from [`Adapter::kernel`].
#[derive(Clone, Debug)]
#[must_use]
pub struct KernelBuilder {
    adapter: Adapter,
    shader: Shader,
    recipe: Recipe,
}

impl KernelBuilder {
    /// Names the kernel, for errors, messages and profiles. The default is the shader's name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.recipe.name = Some(name.into());
        self
    }

    /// Picks one of several entry points.
    pub fn entry_point(mut self, name: impl Into<String>) -> Self {
        self.recipe.entry_point = Some(name.into());
        self
    }

    /// Sets a specialisation constant, given by its name or its id.
    pub fn spec<'k>(mut self, constant: impl Into<SpecKey<'k>>, value: impl Into<Scalar>) -> Self {
        let constant = constant.into().to_string();
        self.recipe.constants.retain(|(name, _)| *name != constant);
        self.recipe.constants.push((constant, value.into()));
        self
    }

    /// Promises that the shader never writes a binding that it does not mark `readonly`. That saves
    /// barriers, and lets the binding take frozen buffers.
    pub fn read_only<'k>(mut self, binding: impl Into<BindingKey<'k>>) -> Self {
        self.recipe.bindings.read_only.push(binding.into().to_string());
        self
    }

    /// Whether a written binding may overlap another in part.
    pub fn allow_overlap(mut self, allow: bool) -> Self {
        self.recipe.bindings.allow_overlap = allow;
        self
    }

    /// Gives a descriptor array its length, where the shader declares none.
    pub fn array_len<'k>(mut self, binding: impl Into<BindingKey<'k>>, len: u32) -> Self {
        self.recipe.bindings.array_lens.push((binding.into().to_string(), len));
        self
    }

    /// Requires subgroups of this size.
    pub fn subgroup_size(mut self, size: u32) -> Self {
        self.recipe.pipeline.subgroup_size = Some(size);
        self
    }

    /// Whether every invocation of every subgroup must be active at the start.
    pub fn full_subgroups(mut self, full: bool) -> Self {
        self.recipe.pipeline.full_subgroups = full;
        self
    }

    /// Whether the driver may choose any subgroup size that the device has.
    pub fn varying_subgroup_size(mut self, varying: bool) -> Self {
        self.recipe.pipeline.varying_subgroup_size = varying;
        self
    }

    /// With `false`, asks to leave out robust buffer access. It is a hint: only devices with
    /// `pipelineRobustness` can follow it.
    pub fn robust_buffer_access(mut self, robust: bool) -> Self {
        self.recipe.pipeline.skip_robustness = !robust;
        self
    }

    /// Whether to ask the driver for [`Kernel::statistics`].
    pub fn statistics(mut self, collect: bool) -> Self {
        self.recipe.pipeline.statistics = collect;
        self
    }

    /// Compiles the kernel, or finds it in the adapter's cache.
    ///
    /// # Safety
    /// A shader is native code, and this is no sandbox. It must be valid SPIR-V for Vulkan. In
    /// every dispatch of the kernel, every invocation, the surplus ones of the last group included,
    /// must stay inside its bindings, write none that is declared read-only, be free of data races
    /// and other undefined behaviour, and end. Robust buffer access is a net, not a licence.
    /// What it does with an image (filtering, atomics, depth comparison, access with no declared
    /// format) must suit that image's format and its sampler.
    ///
    /// Everything on the host's side is checked at each dispatch: names, types, sizes, alignment,
    /// limits and ownership.
    ///
    /// # Errors
    /// If an option names something that the shader lacks, or the shader needs a feature or
    /// passes a limit of the device.
    pub unsafe fn build(self) -> Result<Kernel> {
        // SAFETY: the caller's promise.
        let program = unsafe { self.adapter.program(&self.shader, &self.recipe) };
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
        self.program.pipeline.statistics().unwrap_or_else(|error| {
            log::debug!("kernel `{}` has no statistics: {error}", self.name());
            Vec::new()
        })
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
