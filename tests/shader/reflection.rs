use vkrun::{BindingKind::*, Block, Compiler, ErrorKind, Format, ScalarType::*, Shader, Version};

use crate::{support::assert_error, *};

/// Each member with the offsets of its scalars.
fn layout(block: &Block) -> Vec<(&str, Vec<u32>)> {
    let offsets = |m: &vkrun::Member| (0..m.count()).map(|i| m.offset_bytes_of(i)).collect();
    block.members().iter().map(|member| (member.name(), offsets(member))).collect()
}

#[test]
fn every_kind_of_resource_is_described() {
    let shader = glsl(EVERYTHING);
    let bindings = main_of(&shader).bindings();
    let seen: Vec<_> = (bindings.iter())
        .map(|b| (b.set(), b.binding(), b.name(), b.kind(), b.is_readable(), b.is_writable()))
        .collect();
    assert_eq!(
        seen,
        [
            (0, 0, "result", StorageBuffer, false, true),
            (0, 1, "halves", StorageBuffer, true, false),
            (0, 4, "scene", UniformBuffer, true, false),
            (2, 0, "volume", StorageImage, true, false),
            (2, 1, "ramp", SampledImage, true, false),
            (2, 2, "layers", CombinedImageSampler, true, false),
            (2, 3, "plain", Sampler, true, false),
            (2, 4, "texels", StorageTexelBuffer, true, true),
            (2, 5, "table", UniformTexelBuffer, true, false),
        ]
    );
    assert!(bindings.iter().all(|b| b.is_used() == (b.name() == "result")));
    let halves = &bindings[1];
    assert_eq!(
        (halves.count(), halves.min_size_bytes(), halves.scalar_types()),
        (Some(3), 14, &[F16][..])
    );
    let images: Vec<_> = (bindings.iter().filter_map(|b| b.image()))
        .map(|i| (i.dimensions(), i.is_arrayed(), i.format(), i.scalar_type()))
        .collect();
    assert_eq!(
        images,
        [
            (3, false, Some(Format::R32Uint), U32),
            (1, false, None, F32),
            (2, true, None, I32),
            (1, false, Some(Format::Rgba8Unorm), F32),
            (1, false, None, F32),
        ]
    );
}

#[test]
fn every_version_and_byte_order_gives_the_same_interface() {
    let source = "layout(local_size_x = 4, local_size_y = 2) in;
        layout(binding = 2) readonly buffer A { vec4 a[]; };
        layout(binding = 5) buffer B { uint n; float b[]; } both;
        layout(push_constant) uniform P { int k; };
        void main() { both.b[k] = a[k].x; }";
    let expected = main_of(&glsl(source)).specialize(&[]).unwrap();
    assert_eq!(expected.local_size(), [4, 2, 1]);
    assert_eq!(expected.bindings()[1].min_size_bytes(), 4);
    assert_eq!(expected.bindings()[1].scalar_types(), []);
    for version in (0..=6).map(|minor| Version::new(1, minor)) {
        let shader = compile(&Compiler::new().target(version), source).unwrap();
        // One byte in front, so that the words are unaligned too.
        let swapped = shader.spirv().iter().flat_map(|word| word.to_be_bytes());
        let swapped: Vec<u8> = [0].into_iter().chain(swapped).collect();
        let loaded = Shader::from_spirv(&swapped[1..]).unwrap();
        assert_eq!((loaded.version(), loaded.spirv()), (version, shader.spirv()));
        assert_eq!(main_of(&loaded).specialize(&[]).unwrap(), expected, "{version}");
    }
}

#[test]
fn blocks_are_flattened_with_their_strides() {
    let shader = glsl(EVERYTHING);
    let scene = main_of(&shader).binding("scene").unwrap().block().unwrap();
    assert_eq!(
        layout(scene),
        [
            ("lights[0].at", vec![0, 4, 8]),
            ("lights[0].power", vec![12]),
            ("lights[1].at", vec![16, 20, 24]),
            ("lights[1].power", vec![28]),
            ("turn", vec![32, 36, 48, 52]),
            ("gains", vec![64, 80]),
        ]
    );
    assert_eq!(scene.size_bytes(), 84);

    let push = main_of(&shader).push_constants().unwrap();
    assert_eq!((push.offset_bytes(), push.size_bytes()), (16, 32));
    assert_eq!(layout(push), [("head", vec![16]), ("size", vec![24, 28])]);
    let kinds: Vec<_> = push.members().iter().map(|m| (m.scalar_type(), m.is_pointer())).collect();
    assert_eq!(kinds, [(U64, true), (U32, false)]);
}

#[test]
fn a_row_major_matrix_still_counts_by_column() {
    let shader = glsl("layout(push_constant, row_major) uniform P { mat2x3 m; }; void main() {}");
    let push = main_of(&shader).push_constants().unwrap();
    assert_eq!(layout(push), [("m", vec![0, 8, 16, 4, 12, 20])]);
}

#[test]
fn a_binding_answers_to_each_name_that_is_its_alone() {
    let shader = glsl(
        "layout(binding = 0) buffer In { float data[]; } a;
         layout(set = 1, binding = 2) buffer Out { float data[]; } b;
         layout(binding = 3) buffer Sole { float sole[]; } c;
         void main() {}",
    );
    let main = main_of(&shader);
    let found =
        ["a", "In", "0", "1.2", "Out", "sole", "0.3"].map(|n| main.binding(n).unwrap().name());
    assert_eq!(found, ["a", "a", "a", "b", "b", "c", "c"]);
    assert_error(main.binding("data"), ErrorKind::InvalidArgument, &["`a` (0.0)", "`b` (1.2)"]);
    assert_error(main.binding("2"), ErrorKind::InvalidArgument, &["no binding `2`"]);
}

#[test]
fn aliases_merge_into_one_binding() {
    let shader = glsl(
        "layout(binding = 0) readonly buffer A { vec4 wide[]; };
         layout(binding = 0) writeonly buffer B { uint bits[]; };
         layout(binding = 1) buffer C { float plain[]; };
         layout(binding = 1) buffer D { uint n; float rest[]; };
         void main() { bits[0] = uint(wide[1].x + plain[0]) + n; }",
    );
    let [first, second] = main_of(&shader).bindings() else { panic!() };
    assert!(first.is_readable() && first.is_writable());
    assert_eq!(main_of(&shader).binding("wide").unwrap(), main_of(&shader).binding("B").unwrap());
    assert!(matches!(first.scalar_types(), [U32, F32] | [F32, U32]));
    assert_eq!((second.scalar_types(), second.min_size_bytes()), (&[][..], 4));

    let clash = "layout(binding = 0) buffer A { float a; };
        layout(binding = 0) uniform B { float b; };
        void main() { a = b; }";
    assert_error(compile(&Compiler::new(), clash), ErrorKind::InvalidShader, &["0.0", "uniform"]);
}

#[test]
fn a_runtime_sized_descriptor_array_has_no_count() {
    let shader = glsl(
        "#extension GL_EXT_nonuniform_qualifier : require
         layout(binding = 0) buffer A { uint x; } all[];
         void main() { all[nonuniformEXT(gl_LocalInvocationIndex)].x = 1; }",
    );
    assert_eq!(main_of(&shader).bindings()[0].count(), None);
}

#[test]
fn a_stripped_shader_with_grouped_decorations_is_named_by_numbers() {
    let shader = assemble(
        "OpExecutionMode %main LocalSize 1 1 1
         OpDecorate %group DescriptorSet 1
         OpDecorate %group NonWritable
         %group = OpDecorationGroup
         OpGroupDecorate %group %buffer
         OpDecorate %buffer Binding 7
         OpDecorate %Old BufferBlock
         OpMemberDecorate %Old 0 Offset 0
         OpDecorate %Push Block
         OpMemberDecorate %Push 0 Offset 0
         OpMemberDecorate %Push 1 Offset 8
         OpDecorate %constant SpecId 9",
        "%constant = OpSpecConstant %uint 5
         %Old = OpTypeStruct %uint
         %Push = OpTypeStruct %uint %uint
         %to_old = OpTypePointer Uniform %Old
         %to_push = OpTypePointer PushConstant %Push
         %buffer = OpVariable %to_old Uniform
         %push = OpVariable %to_push PushConstant",
        "%value = OpLoad %Old %buffer",
    )
    .unwrap();
    let main = main_of(&shader);
    let [only] = main.bindings() else { panic!() };
    assert_eq!((only.name(), only.kind(), only.is_writable()), ("1.7", StorageBuffer, false));
    assert_eq!(layout(main.push_constants().unwrap()), [("0", vec![0]), ("1", vec![8])]);
    assert_eq!(main.spec_constants()[0].name(), "9");
}

#[test]
fn use_is_followed_through_calls_and_not_misled_by_line_numbers() {
    // With debug information, some line's number equals each variable's id.
    let source = format!(
        "layout(binding = 0) buffer A {{ float a; }};
         layout(binding = 1) buffer B {{ float b; }};
         void never() {{ b = 1; }}
         void inner() {{ {} }}
         void main() {{ inner(); }}",
        "a += 1;\n".repeat(100)
    );
    let compiler = Compiler::new().debug_info(true).target(Version::new(1, 0));
    let shader = compile(&compiler, &source).unwrap();
    let used: Vec<_> = main_of(&shader).bindings().iter().map(|b| b.is_used()).collect();
    assert_eq!(used, [true, false]);
}

#[test]
fn other_compilers_entry_points_each_have_their_own_resources() {
    for compiler in ["naga", "slang"] {
        let shader = Shader::from_file(format!("tests/shader/fixtures/{compiler}.spv")).unwrap();
        assert_valid(&shader);
        assert_error(shader.entry_point(None), ErrorKind::InvalidArgument, &["`scale`", "`paint`"]);
        assert_error(
            shader.entry_point(Some("x")),
            ErrorKind::InvalidArgument,
            &["`x`", "`paint`"],
        );

        let scale = shader.entry_point(Some("scale")).unwrap();
        assert_eq!((scale.local_size(), scale.shared_bytes()), ([32, 1, 1], 128), "{compiler}");
        let seen: Vec<_> = scale.bindings().iter().map(|b| (b.name(), b.is_writable())).collect();
        assert_eq!(seen, [("source", false), ("result", true), ("params", false)], "{compiler}");
        assert_eq!(scale.bindings()[0].scalar_types(), [F32]);
        assert_eq!(
            layout(scale.bindings()[2].block().unwrap()),
            [("factor", vec![0]), ("shift", vec![8, 12]), ("count", vec![16])]
        );

        let paint = shader.entry_point(Some("paint")).unwrap();
        assert_eq!((paint.local_size(), paint.shared_bytes()), ([4, 2, 1], 0));
        let [picture] = paint.bindings() else { panic!("{paint:?}") };
        assert_eq!(picture.image().unwrap().format(), Some(Format::Rgba8Unorm));
    }
}

#[test]
fn an_unsupported_resource_is_refused_by_name() {
    let rays = "#extension GL_EXT_ray_query : require
        layout(binding = 0) uniform accelerationStructureEXT world;
        void main() { rayQueryEXT q; \
            rayQueryInitializeEXT(q, world, 0, 1, vec3(0), 0, vec3(1), 1); }";
    let words = ["`world`", "acceleration structure"];
    assert_error(compile(&Compiler::new(), rays), ErrorKind::Unsupported, &words);
    let cube = "layout(binding = 0) uniform samplerCube sky; void main() { textureSize(sky, 0); }";
    assert_error(compile(&Compiler::new(), cube), ErrorKind::Unsupported, &["`sky`", "cube"]);
}

#[test]
fn unknown_instructions_are_skipped() {
    let shader = glsl(EVERYTHING);
    let (header, rest) = shader.spirv().split_at(5);
    let words = [header, &[3 << 16 | 0xfff0, 1, 2], rest].concat();
    let loaded = Shader::from_spirv(bytemuck::cast_slice(&words)).unwrap();
    assert_eq!(main_of(&loaded).bindings(), main_of(&shader).bindings());
}

#[test]
fn a_buffers_layout_has_its_members_and_one_element_of_its_array() {
    let shader = glsl(
        "struct Particle { vec3 position; uint id; vec2 speed; };
         layout(binding = 0) buffer A { uint count; Particle particles[]; };
         layout(binding = 1) buffer B { vec3 points[1000000]; };
         layout(binding = 1) buffer C { float floats[]; };
         layout(binding = 2) buffer D { Particle many[1000000]; uint last; };
         void main() { count = last; points[0].x = floats[1]; }",
    );
    let show = |members: &[vkrun::Member]| {
        let show = |m: &vkrun::Member| {
            format!("{} {}x{} at {};", m.name(), m.count(), m.scalar_type(), m.offset_bytes())
        };
        String::from_iter(members.iter().map(show))
    };
    let layouts = |index: usize| {
        let mut all =
            Vec::from_iter(main_of(&shader).bindings()[index].layouts().iter().map(|block| {
                let (stride, element) = block.array().unwrap();
                format!("{}every {stride}:{}", show(block.members()), show(element))
            }));
        all.sort();
        all
    };
    assert_eq!(
        layouts(0),
        ["count 1xu32 at 0;every 32:position 3xf32 at 16;id 1xu32 at 28;speed 2xf32 at 32;"]
    );
    assert_eq!(layouts(1), ["every 16: 3xf32 at 0;", "every 4: 1xf32 at 0;"]);
    assert!(layouts(2).is_empty());
}
