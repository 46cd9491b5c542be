//! Tells aliases of one resource from distinct resources that have the same binding by mistake.
//!
//! Compilers make HLSL's `t0` and `u0` both binding 0 unless they are told otherwise. vkrun
//! separates them in source that it compiles, but a ready-made module does not say that they came
//! from different registers, so it is judged by what the variables look like.

use super::module::{Module, Variable};
use crate::{
    error::{Result, ensure},
    spirv::interface::{Binding, BindingKind},
};

/// Checks the variables that share one binding.
pub(super) fn check(module: &Module, variables: &[(Variable, Binding)]) -> Result<()> {
    // A variable that is decorated `Aliased` is an alias on purpose, and in practice so is a
    // bindless array.
    let mut suspects = (variables.iter())
        .filter(|(variable, it)| it.used && !module.decorations(variable.id).aliased)
        .filter(|(_, it)| it.count.is_some() && it.kind != BindingKind::Sampler);
    let Some(first) = suspects.next() else { return Ok(()) };
    let label = |(variable, binding): &(Variable, Binding)| match binding.names.first() {
        Some(name) => format!("`{name}`"),
        None => format!("%{}", variable.id),
    };
    for other in suspects {
        ensure!(
            !are_distinct(module, &first.1, &other.1),
            InvalidShader,
            "{} and {} are different resources, but both have binding {}.{}, as happens with \
             HLSL's `t` and `u` registers. Give vkrun the HLSL source, or give each its own number \
             with `[[vk::binding]]` or the compiler's binding shifts. If they are views of one \
             resource, decorate them as `Aliased`",
            label(first),
            label(other),
            other.1.set,
            other.1.binding
        );
    }
    Ok(())
}

fn are_distinct(module: &Module, a: &Binding, b: &Binding) -> bool {
    let registers_differ = a.kind != b.kind || a.writable != b.writable;
    // The purpose of an alias is to view the resource as another type, so two variables of the same
    // type are unlikely to be aliases.
    let are_alike = (&a.scalar_types, &a.strides, a.min_size, a.image)
        == (&b.scalar_types, &b.strides, b.min_size, b.image);
    if module.is_from_hlsl() {
        registers_differ || are_alike || a.kind == BindingKind::UniformBuffer
    } else {
        // HLSL has no write-only resources.
        module.may_be_from_hlsl() && registers_differ && are_alike && a.readable && b.readable
    }
}
