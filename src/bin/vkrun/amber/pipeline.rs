//! A script's pipeline as a kernel.

use vkrun::{Binding, Context, Kernel, Result, Scalar, Shader};

use super::{
    needs,
    script::{Bind, Pipeline, SubgroupSize},
};
use crate::error::{invalid, require};

pub fn entry_point(pipeline: &Pipeline) -> &str {
    pipeline.entry_point.as_deref().unwrap_or("main")
}

pub fn build(ctx: &Context, pipeline: &Pipeline, shader: &Shader) -> Result<Kernel> {
    let entry = shader.entry_point(Some(entry_point(pipeline)))?;
    let mut builder = ctx
        .adapter()
        .kernel(shader)
        .entry_point(entry.name())
        .name(&pipeline.name)
        .allow_overlap(true);
    // As in Vulkan, a constant takes the bits that it is given, and unknown ids are ignored.
    for constant in entry.spec_constants() {
        if let Some(&bits) = pipeline.constants.get(&constant.id()) {
            builder = builder.spec(constant.id(), Scalar::from_bits(bits, constant.scalar_type()));
        }
    }
    for binding in entry.bindings().iter().filter(|b| b.is_used() && b.count().is_none()) {
        let slot = (binding.set(), binding.binding());
        builder = builder.array_len(slot, bound_to(pipeline, binding)?.elements.len() as u32);
    }
    if let Some(size) = pipeline.subgroup_size {
        let device = ctx.physical_device();
        let sizes = device.subgroups().min_size..=device.subgroups().max_size;
        let size = match size {
            SubgroupSize::Min => *sizes.start(),
            SubgroupSize::Max => *sizes.end(),
            SubgroupSize::Exactly(size) => size,
        };
        if !sizes.contains(&size) {
            return Err(needs(format!("subgroups of {size}, which {} lacks", device.name())));
        }
        builder = builder.subgroup_size(size);
    } else if pipeline.varying_subgroups {
        builder = builder.varying_subgroup_size(true);
    }
    builder = builder.full_subgroups(pipeline.full_subgroups);
    // SAFETY: running the user's shader is the command's job, and the manual says that the user
    // answers for what it does. The tool holds nothing else that it could damage.
    unsafe { builder.build() }
}

/// What the pipeline binds to one of its shader's bindings.
pub fn bound_to<'a>(pipeline: &'a Pipeline, binding: &Binding) -> Result<&'a Bind> {
    let bind = pipeline.bindings.get(&(binding.set(), binding.binding()));
    let bind =
        bind.ok_or_else(|| invalid!("pipeline `{}` does not BIND {binding}", pipeline.name))?;
    require!(
        bind.kind == binding.kind(),
        "binding {binding} is a {}, but line {} binds a {}",
        binding.kind(),
        bind.line,
        bind.kind
    );
    Ok(bind)
}
