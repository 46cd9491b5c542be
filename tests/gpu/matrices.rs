//! Cooperative matrices get full subgroups, or are refused.

use vkrun::{Context, ErrorKind, Feature, Result, ScalarType, ash::vk};

use crate::support::{
    self, assert_error,
    seam::{Gpu, Seam},
    with_context, with_context_on,
};

const PRODUCT: &str = "#version 450
    #extension GL_KHR_cooperative_matrix : require
    #extension GL_KHR_memory_scope_semantics : require
    #extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
    layout(local_size_x_id = 0, local_size_y_id = 1) in;
    layout(binding = 0) buffer Result { float result[]; };
    #define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUse##use>
    void main() {
        MATRIX(float, Accumulator) sum = coopMatMulAdd(
            MATRIX(float16_t, A)(2), MATRIX(float16_t, B)(3), MATRIX(float, Accumulator)(1));
        coopMatStore(sum, result, 0, SIDE, gl_CooperativeMatrixLayoutRowMajor);
    }";

/// The side of the device's square matrices, if it has any.
fn side(ctx: &Context) -> Option<u32> {
    use ScalarType::{F16, F32};
    let device = ctx.physical_device();
    let square = device.cooperative_matrices().iter().find(|it| {
        [it.a, it.b, it.c, it.result] == [F16, F16, F32, F32] && it.m == it.n && it.n == it.k
    });
    square.map(|it| it.m).filter(|_| device.has(Feature::ComputeFullSubgroups))
}

/// Runs one workgroup of this shape, and checks its product.
fn multiply(ctx: &Context, [width, height]: [u32; 2]) -> Result<()> {
    let side = side(ctx).unwrap();
    let shader = support::shader(&PRODUCT.replace("SIDE", &side.to_string()))?;
    // SAFETY: the shader stores one matrix, which the buffer holds.
    let kernel = unsafe { ctx.adapter().kernel(&shader).spec(0, width).spec(1, height).build() }?;
    let result = ctx.zeros::<f32>((side * side) as usize)?;
    ctx.dispatch(&kernel).bind("result", &result).groups(1).run()?;
    assert_eq!(result.to_vec()?, vec![6.0 * side as f32 + 1.0; result.len()]);
    Ok(())
}

/// The real device, showing subgroups of `size` by default and of `min` at least.
fn showing(min: u32, size: u32) -> Seam {
    let gpu = Gpu::profile()
        .edit(move |it: &mut vk::PhysicalDeviceVulkan11Properties| it.subgroup_size = size)
        .edit(move |it: &mut vk::PhysicalDeviceSubgroupSizeControlProperties| {
            (it.min_subgroup_size, it.max_subgroup_size) = (min, size);
        });
    Seam::new().gpu(gpu)
}

#[test]
fn matrices_run_wherever_a_subgroup_size_divides_the_width_and_are_refused_elsewhere() {
    let (invalid, mut real) = (ErrorKind::InvalidArgument, None);
    with_context(|ctx| {
        let subgroups = ctx.physical_device().subgroups();
        if side(ctx).is_some() && subgroups.can_require_size {
            real = Some(subgroups.min_size);
            let narrow = [subgroups.min_size / 2, 2];
            assert_error(multiply(ctx, narrow), invalid, &["full subgroups", "local_size_x"]);
            multiply(ctx, [subgroups.min_size, 1])?;
        }
        Ok(())
    });
    let Some(real) = real else { return support::skip("the device lacks cooperative matrices") };
    // As on AMD's RDNA, the default size is twice the smallest.
    with_context_on(&showing(real, 2 * real), |ctx| multiply(ctx, [real, 1]));
    with_context_on(&showing(64, 64), |ctx| {
        assert_error(multiply(ctx, [32, 1]), invalid, &["it is 32", "subgroups of 64"]);
        Ok(())
    });
}
