//! Storage images and texel buffers for which the shader declares no format.

use vkrun::{
    Context,
    ErrorKind::Unsupported,
    Extent, Format, Result, Version,
    ash::vk::{self, FormatFeatureFlags2 as Can},
};

use crate::support::{
    self, assert_error, kernel,
    seam::{Gpu, Seam},
    with_context_on,
};

/// Neither image is marked as read-only or write-only, so only the code tells what each needs.
const COPY: &str = "#version 450
    #extension GL_EXT_shader_image_load_formatted : require
    layout(binding = 0) uniform image2D source;
    layout(binding = 1) uniform image2D target;
    void main() { imageStore(target, ivec2(0), imageLoad(source, ivec2(0))); }";

const STORE: &str = "#version 450
    layout(binding = 0) writeonly uniform image2D picture;
    layout(binding = 1) writeonly uniform imageBuffer texels;
    void main() { imageStore(picture, ivec2(0), vec4(7)); imageStore(texels, 0, vec4(8)); }";

/// A device like Intel's before Arc: it lacks the feature for reading, and its formats have only
/// the `allowed` ones of the two flags.
fn by_format(allowed: Can) -> Seam {
    let both = Can::STORAGE_READ_WITHOUT_FORMAT | Can::STORAGE_WRITE_WITHOUT_FORMAT;
    let gpu = Gpu::real().features(|it| it.shader_storage_image_read_without_format = 0);
    Seam::new().gpu(gpu.edit(move |it: &mut vk::FormatProperties3| {
        for flags in [&mut it.optimal_tiling_features, &mut it.buffer_features] {
            *flags &= !both | allowed;
        }
    }))
}

fn has_flags_by_format(ctx: &Context) -> bool {
    let has_them = ctx.physical_device().api_version() >= Version::new(1, 3);
    if !has_them {
        support::skip("the device lacks Vulkan 1.3");
    }
    has_them
}

fn store(ctx: &Context) -> Result<[Vec<f32>; 2]> {
    let (picture, buffer) = (ctx.image(Format::R32Float, Extent::d2(1, 1))?, ctx.zeros::<f32>(1)?);
    let texels = buffer.texels(Format::R32Float)?;
    let kernel = kernel(ctx, STORE);
    ctx.dispatch(&kernel).bind("picture", &picture).bind("texels", &texels).groups(1).run()?;
    Ok([picture.to_vec()?, buffer.to_vec()?])
}

/// A made-up device can only do what the real one behind it can.
fn assert_stores(ctx: &Context) -> Result<()> {
    let mut on_the_real_device = Ok(());
    with_context_on(&Seam::new(), |real| {
        on_the_real_device = store(real).map(drop);
        Ok(())
    });
    match on_the_real_device {
        Err(error) if error.kind() == Unsupported => support::skip(error),
        _ => assert_eq!(store(ctx)?, [[7.0], [8.0]]),
    }
    Ok(())
}

#[test]
fn reading_without_a_format_is_checked_for_the_image_that_is_read() {
    with_context_on(&by_format(Can::STORAGE_WRITE_WITHOUT_FORMAT), |ctx| {
        if !has_flags_by_format(ctx) {
            return Ok(());
        }
        if ctx.physical_device().driver_name().contains("SwiftShader") {
            support::skip("SwiftShader cannot compile a read without a format");
            return Ok(());
        }
        let (copy, image) = (kernel(ctx, COPY), ctx.image(Format::R32Float, Extent::d2(1, 1))?);
        let run = ctx.dispatch(&copy).bind("target", &image).bind("source", &image).groups(1).run();
        assert_error(run, Unsupported, &["`source`", "READ_WITHOUT_FORMAT", "declare"]);
        assert_stores(ctx)
    });
}

#[test]
fn writing_without_a_format_is_checked_for_images_and_texel_buffers() {
    with_context_on(&by_format(Can::empty()), |ctx| {
        if !has_flags_by_format(ctx) {
            return Ok(());
        }
        assert_error(store(ctx), Unsupported, &["`picture`", "WRITE_WITHOUT_FORMAT"]);
        let texels = ctx.zeros::<f32>(1)?.texels(Format::R32Float)?;
        let run = ctx.dispatch(&kernel(ctx, STORE)).bind("texels", &texels).groups(1).run();
        assert_error(run, Unsupported, &["`texels`", "WRITE_WITHOUT_FORMAT"]);
        Ok(())
    });
}

#[test]
fn before_flags_by_format_the_feature_decides() {
    let gpu = Gpu::real().features(|it| it.shader_storage_image_read_without_format = 0);
    let gpu = gpu.api_version(1, 2).hide(c"VK_KHR_format_feature_flags2");
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        let check = support::shader(COPY)?.requirements().check(ctx.physical_device());
        assert_error(check, Unsupported, &["shaderStorageImageReadWithoutFormat"]);
        assert_stores(ctx)
    });
}

#[test]
fn swiftshader_never_gets_a_read_without_a_format_to_compile() {
    let gpu = Gpu::real().features(|it| it.shader_storage_image_read_without_format = 0);
    let gpu = gpu.driver(vk::DriverId::GOOGLE_SWIFTSHADER, c"SwiftShader driver");
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        // SAFETY: it is refused.
        let refused = unsafe { ctx.kernel(&support::shader(COPY)?) };
        assert_error(refused, Unsupported, &["shaderStorageImageReadWithoutFormat"]);
        Ok(())
    });
}
