//! Images, samplers and texel buffers.

use vkrun::{
    AddressMode, BorderColor,
    ErrorKind::{InvalidArgument, LimitExceeded, Unsupported},
    Extent, Filter, Format, SamplerConfig,
};

use crate::support::{assert_error, kernel, with_context};

/// Each shape, with its GLSL type suffix and coordinate type.
const SHAPES: [(Extent, &str, &str); 5] = [
    (Extent::d1(5), "1D", "int"),
    (Extent::d1(5).layers(3), "1DArray", "ivec2"),
    (Extent::d2(5, 3), "2D", "ivec2"),
    (Extent::d2(5, 3).layers(2), "2DArray", "ivec3"),
    (Extent::d3(5, 3, 2), "3D", "ivec3"),
];

#[test]
fn every_shape_is_uploaded_sampled_stored_and_downloaded_in_order() {
    with_context(|ctx| {
        let sampler = ctx.sampler(SamplerConfig::new())?;
        for (extent, shape, coordinate) in SHAPES {
            let source = format!(
                "#version 450
                layout(binding = 0) uniform usampler{shape} from;
                layout(binding = 1, r32ui) uniform uimage{shape} to;
                void main() {{
                    uvec3 id = gl_GlobalInvocationID;
                    {coordinate} at = {coordinate}(id);
                    imageStore(to, at, imageLoad(to, at) + texelFetch(from, at, 0) + id.x + 5 * \
                        id.y + 15 * id.z);
                }}"
            );
            let (add, texels) = (kernel(ctx, &source), extent.texels() as usize);
            let (from, to) =
                (ctx.image(Format::R32Uint, extent)?, ctx.image(Format::R32Uint, extent)?);
            from.write(&(0..texels as u32).map(|i| 100 * i).collect::<Vec<_>>())?;
            let grid = [5, (texels / 5).min(3), texels.div_ceil(15)];
            let mut dispatch = ctx.dispatch(&add);
            dispatch.bind("from", (&from, &sampler)).bind("to", &to).threads(grid).run()?;
            dispatch.run()?;
            from.write(&vec![0u32; texels])?;
            assert_eq!(
                to.to_vec::<u32>()?,
                (0..texels as u32).map(|i| 202 * i).collect::<Vec<_>>(),
                "{shape}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_separate_sampler_filters_wraps_and_counts_texels_as_told() {
    let source = "#version 450
        layout(binding = 0) uniform texture2D picture;
        layout(binding = 1) uniform sampler how;
        layout(binding = 2) buffer Out { float o; };
        layout(push_constant) uniform Push { float x; };
        void main() { o = textureLod(sampler2D(picture, how), vec2(x, 0.5), 0).r; }";
    let new = SamplerConfig::new;
    let border = new().address_mode(AddressMode::ClampToBorder);
    let cases = [
        (new(), 1.1, 51),
        (new().filter(Filter::Linear), 0.5, 153),
        (new().address_mode(AddressMode::Repeat), 1.1, 255),
        (new().address_mode(AddressMode::MirroredRepeat), 1.9, 255),
        (border, 1.1, 0),
        (border.border(BorderColor::OpaqueWhite), 1.1, 255),
        (new().unnormalized(true), 0.9, 255),
    ];
    with_context(|ctx| {
        let (sample, out) = (kernel(ctx, source), ctx.zeros::<f32>(1)?);
        let picture = ctx.image(Format::Rgba8Unorm, Extent::d2(2, 1))?;
        picture.write(&[[255u8, 0, 0, 0], [51, 0, 0, 0]])?;
        for (config, x, expected) in cases {
            let how = ctx.sampler(config)?;
            let mut dispatch = ctx.dispatch(&sample);
            dispatch
                .bind("picture", &picture)
                .bind("how", &how)
                .bind("o", &out)
                .push("x", x)
                .groups(1)
                .run()?;
            assert_eq!((out.to_vec()?[0] * 255.0).round() as i32, expected, "{config:?}");
        }
        Ok(())
    });
}

#[test]
fn texel_buffers_convert_and_share_their_buffers_order() {
    let source = "#version 450
        layout(binding = 0) uniform samplerBuffer from;
        layout(binding = 1, r32f) uniform writeonly imageBuffer to;
        void main() { int i = int(gl_GlobalInvocationID.x); \
            imageStore(to, i, texelFetch(from, i).gggg); }";
    with_context(|ctx| {
        let (bytes, floats) = (ctx.zeros::<[u8; 4]>(2)?, ctx.zeros::<f32>(2)?);
        let (from, to) = (bytes.texels(Format::Rgba8Unorm)?, floats.texels(Format::R32Float)?);
        bytes.write(&[[0, 255, 0, 0], [9, 0, 9, 9]])?;
        let green = kernel(ctx, source);
        ctx.dispatch(&green).bind("from", &from).bind("to", &to).threads(2).run()?;
        bytes.fill([7; 4])?;
        assert_eq!(floats.to_vec()?, [1.0, 0.0]);
        assert_error(
            ctx.dispatch(&green).bind("to", &from).run(),
            InvalidArgument,
            &["`to`", "format"],
        );
        assert_error(floats.texels(Format::Rgba32Float), InvalidArgument, &["8 bytes"]);
        Ok(())
    });
}

#[test]
fn wrong_images_are_refused_with_what_was_expected() {
    let source = "#version 450
        layout(binding = 0, r32f) uniform image2D picture;
        layout(binding = 1) uniform sampler2D lookup;
        void main() { imageStore(picture, ivec2(0), textureLod(lookup, vec2(0), 0)); }";
    with_context(|ctx| {
        let (store, buffer) = (kernel(ctx, source), ctx.zeros::<f32>(4)?);
        let floats = ctx.image(Format::R32Float, Extent::d2(2, 2))?;
        let ints = ctx.image(Format::R32Uint, Extent::d2(2, 2))?;
        let line = ctx.image(Format::R32Float, Extent::d1(4))?;
        let start = || ctx.dispatch(&store);
        let cases: [(_, &[&str]); 8] = [
            (start().bind("picture", &buffer).run(), &["`picture`", "got a buffer"]),
            (start().bind("picture", &line).run(), &["2D image", "1D image"]),
            (start().bind("picture", &ints).run(), &["`picture`", "format"]),
            (start().bind("lookup", &ints).run(), &["f32", "u32"]),
            (
                start().bind("picture", &floats).bind("lookup", &floats).groups(1).run(),
                &["`lookup`", "not bound"],
            ),
            (floats.write(&[0f32; 3]), &["2×2", "16 bytes", "12 bytes"]),
            (ctx.image(Format::R32Float, Extent::d2(2, 0)).map(drop), &["no texels"]),
            (
                ctx.sampler(
                    SamplerConfig::new().unnormalized(true).address_mode(AddressMode::Repeat),
                )
                .map(drop),
                &["clamp"],
            ),
        ];
        for (result, words) in cases {
            assert_error(result, InvalidArgument, words);
        }
        let huge = ctx.image(Format::R32Float, Extent::d2(u32::MAX, u32::MAX));
        assert_error(huge, LimitExceeded, &["maxImageDimension2D"]);
        assert_eq!(floats.to_vec::<f32>()?, [0.0; 4]);
        Ok(())
    });
}

#[test]
fn a_sampler_that_is_bound_apart_must_suit_an_image() {
    let combined = "#version 450
        layout(binding = 0) uniform usampler2DArray both;
        layout(binding = 1) buffer Out { uint o; };
        void main() { o = textureLod(both, vec3(0), 0).r; }";
    let separate = "#version 450
        layout(binding = 0) uniform utexture2DArray picture;
        layout(binding = 1) uniform sampler how;
        layout(binding = 2) buffer Out { uint o; };
        void main() { o = textureLod(usampler2DArray(picture, how), vec3(0), 0).r; }";
    with_context(|ctx| {
        let (picture, out) =
            (ctx.image(Format::R32Uint, Extent::d2(1, 1).layers(1))?, ctx.zeros::<u32>(1)?);
        picture.write(&[7u32])?;
        for (source, image, sampler) in [(combined, "both", "both"), (separate, "picture", "how")] {
            let sample = kernel(ctx, source);
            let run = |config| {
                let how = ctx.sampler(config)?;
                ctx.dispatch(&sample)
                    .bind(image, &picture)
                    .bind(sampler, &how)
                    .bind("o", &out)
                    .groups(1)
                    .run()
            };
            let plain = SamplerConfig::new();
            assert_error(
                run(plain.filter(Filter::Linear)),
                Unsupported,
                &[sampler, "r32uint", "linearly"],
            );
            assert_error(run(plain.unnormalized(true)), InvalidArgument, &[sampler, "array"]);
            out.fill(0)?;
            run(plain)?;
            assert_eq!(out.to_vec()?, [7]);
        }
        Ok(())
    });
}

#[test]
fn a_sampler_need_not_suit_an_image_that_it_never_meets() {
    let source = "#version 450
        #extension GL_EXT_samplerless_texture_functions : require
        layout(binding = 0) uniform utexture2D counts;
        layout(binding = 1) uniform texture2D picture;
        layout(binding = 2) uniform sampler how;
        layout(binding = 3) buffer Out { float o; };
        void main() { o = texelFetch(counts, ivec2(0), 0).r + textureLod(sampler2D(picture, how), \
            vec2(0), 0).r; }";
    with_context(|ctx| {
        let image = |format| ctx.image(format, Extent::d2(1, 1));
        let (counts, picture) = (image(Format::R32Uint)?, image(Format::Rgba8Unorm)?);
        counts.write(&[7u32])?;
        picture.write(&[255u8; 4])?;
        let (how, out) =
            (ctx.sampler(SamplerConfig::new().filter(Filter::Linear))?, ctx.zeros::<f32>(1)?);
        let add = kernel(ctx, source);
        ctx.dispatch(&add)
            .bind("counts", &counts)
            .bind("picture", &picture)
            .bind("how", &how)
            .bind("o", &out)
            .groups(1)
            .run()?;
        assert_eq!(out.to_vec()?, [8.0]);
        Ok(())
    });
}
