use vkrun::{Compiler, ErrorKind::InvalidArgument, Scalar, ScalarType::*, Version};

use crate::{support::assert_error, *};

#[test]
fn constants_of_every_width_have_their_defaults() {
    let shader = glsl(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require
         layout(constant_id = 0) const bool A = true;
         layout(constant_id = 1) const int8_t B = int8_t(-5);
         layout(constant_id = 2) const uint16_t C = uint16_t(65535);
         layout(constant_id = 3) const int D = -7;
         layout(constant_id = 4) const uint64_t E = 0x123456789aUL;
         layout(constant_id = 5) const float16_t F = 1.5hf;
         layout(constant_id = 60) const double G = 0.1lf;
         void main() {}",
    );
    let main = main_of(&shader);
    let seen: Vec<_> = main
        .spec_constants()
        .iter()
        .map(|c| (c.id(), c.name(), c.scalar_type(), c.default_value()))
        .collect();
    assert_eq!(
        seen,
        [
            (0, "A", Bool, true.into()),
            (1, "B", I8, (-5).into()),
            (2, "C", U16, 65535.into()),
            (3, "D", I32, (-7).into()),
            (4, "E", U64, 0x12_3456_789a_u64.into()),
            (5, "F", F16, 1.5.into()),
            (60, "G", F64, 0.1.into()),
        ]
    );
    assert_error(main.specialize(&[("B", 128.into())]), InvalidArgument, &["`B`", "128", "i8"]);
    assert_error(main.specialize(&[("3", 0.5.into())]), InvalidArgument, &["float", "i32"]);
    assert_error(main.specialize(&[("H", 1.into())]), InvalidArgument, &["`H`", "`G` (60)"]);
}

#[test]
fn a_specialised_workgroup_size_works_in_both_of_its_forms() {
    // Before 1.6 it is a `WorkgroupSize` constant, and from then on `LocalSizeId`.
    for minor in [0, 5, 6] {
        let source = "layout(local_size_x_id = 4, local_size_x = 16, local_size_y = 2) in;
            shared vec3 tile[gl_WorkGroupSize.x * gl_WorkGroupSize.y];
            void main() { tile[0] = vec3(1); }";
        let shader = compile(&Compiler::new().target(Version::new(1, minor)), source).unwrap();
        let main = main_of(&shader);
        assert_eq!((main.local_size(), main.shared_bytes()), ([16, 2, 1], 512));
        for key in ["4", "local_size_x"] {
            let wide = main.specialize(&[(key, 1.into()), (key, 64.into())]).unwrap();
            assert_eq!((wide.local_size(), wide.shared_bytes()), ([64, 2, 1], 2048));
        }
        assert_error(main.specialize(&[("4", 0.into())]), InvalidArgument, &["comes to 0"]);
    }
}

#[test]
fn the_workgroup_size_constant_overrides_the_execution_mode() {
    let shader = assemble(
        "OpExecutionMode %main LocalSize 1 1 1
         OpDecorate %size BuiltIn WorkgroupSize",
        "%uvec3 = OpTypeVector %uint 3
         %two = OpConstant %uint 2
         %four = OpSpecConstantOp %uint IMul %two %two
         %twos = OpConstantComposite %uvec3 %two %two %two
         %one_four = OpSpecConstantOp %uvec3 CompositeInsert %four %twos 0
         %turned = OpSpecConstantOp %uvec3 VectorShuffle %twos %one_four 0 3 1
         %size = OpSpecConstantOp %uvec3 IAdd %turned %twos",
        "",
    );
    assert_eq!(main_of(&shader.unwrap()).local_size(), [4, 6, 4]);
}

#[test]
fn sizes_follow_expressions_of_constants() {
    type Case = (&'static str, fn(i32, i32) -> i32);
    let cases: [Case; 7] = [
        ("(A + 100) * 2 - B", |a, b| (a + 100) * 2 - b),
        ("A / B + 100", |a, b| a / b + 100),
        ("A % B + 100", |a, b| a.rem_euclid(b) + 100),
        ("(A >> 1) + (B << 2) + 100", |a, b| (a >> 1) + (b << 2) + 100),
        ("((A & 29) | (B ^ 6)) + (~A & 3) + 1", |a, b| ((a & 29) | (b ^ 6)) + (!a & 3) + 1),
        ("(A < B) != !(A == 0) ? -A + 50 : B", |a, b| if (a < b) != (a != 0) { 50 - a } else { b }),
        ("uint(A) > uint(B) ? 7 : 9", |a, b| if a as u32 > b as u32 { 7 } else { 9 }),
    ];
    let declare = |(i, (size, _)): (usize, &Case)| {
        format!("layout(binding = {i}) buffer B{i} {{ uint x{i}[{size}]; }};\n")
    };
    let shader = glsl(&format!(
        "layout(constant_id = 0) const int A = 1;
         layout(constant_id = 1) const int B = 2;
         {} void main() {{}}",
        cases.iter().enumerate().map(declare).collect::<String>()
    ));
    let specialize =
        |a: i32, b: i32| main_of(&shader).specialize(&[("A", a.into()), ("B", b.into())]);
    for (a, b) in [(1, 2), (-7, 3), (40, 6), (0, 5)] {
        for (binding, (size, model)) in specialize(a, b).unwrap().bindings().iter().zip(cases) {
            assert_eq!(binding.min_size_bytes(), 4 * model(a, b) as u64, "{size} at {a}, {b}");
        }
    }
    assert_error(specialize(-200, 1), InvalidArgument, &["array", "-201"]);
}

#[test]
fn a_division_by_zero_is_an_error_only_once_the_values_are_final() {
    let shader = assemble(
        "OpExecutionMode %main LocalSize 1 1 1
         OpDecorate %parts SpecId 0",
        "%parts = OpSpecConstant %uint 0
         %total = OpConstant %uint 64
         %len = OpSpecConstantOp %uint UDiv %total %parts
         %array = OpTypeArray %uint %len
         %to_array = OpTypePointer Workgroup %array
         %tile = OpVariable %to_array Workgroup",
        "%all = OpLoad %array %tile",
    )
    .unwrap();
    let main = main_of(&shader);
    assert_eq!(main.specialize(&[("0", 4.into())]).unwrap().shared_bytes(), 64);
    assert_error(main.specialize(&[]), InvalidArgument, &["division by zero"]);
}

#[test]
fn counts_and_shared_memory_follow_specialisation() {
    let shader = glsl(EVERYTHING);
    let large = main_of(&shader).specialize(&[("N", 10.into())]).unwrap();
    assert_eq!((large.bindings()[1].count(), large.bindings()[1].min_size_bytes()), (Some(10), 42));
    assert_eq!((main_of(&shader).shared_bytes(), large.shared_bytes()), (48, 160));
}

#[test]
fn shared_memory_counts_padding_once_and_aliased_blocks_once() {
    let padded = glsl(
        "struct S { float a; vec3 b; bool c; };
         shared S items[2]; shared float unused[100];
         void main() { items[0].a = 1; }",
    );
    assert_eq!(main_of(&padded).shared_bytes(), 64);
    let aliased = glsl(
        "#extension GL_EXT_shared_memory_block : require
         shared A { float a[10]; }; shared B { uvec4 b[4]; };
         void main() { a[0] = b[0].x; }",
    );
    assert_eq!(main_of(&aliased).shared_bytes(), 64);
}

#[test]
fn one_id_with_conflicting_defaults_must_be_set() {
    let shader = glsl(
        "layout(local_size_x_id = 0) in;
         layout(constant_id = 0) const uint BLOCK = 32;
         shared float tile[BLOCK];
         void main() { tile[0] = 1; }",
    );
    let main = main_of(&shader);
    let words = ["conflicting", "32 as `BLOCK`", "1 as `local_size_x`"];
    assert_error(main.specialize(&[]), InvalidArgument, &words);
    let set = main.specialize(&[("BLOCK", Scalar::Int(8))]).unwrap();
    assert_eq!((set.local_size(), set.shared_bytes()), ([8, 1, 1], 32));
}

#[test]
fn an_array_may_not_grow_into_what_follows_it() {
    let cases: [(&str, &str, &[&str]); 7] = [
        ("layout(binding = 0) buffer B { uint a[N]; uint b; };", "b", &["`a` of `B`", "`b` of"]),
        ("layout(binding = 0) buffer B { uint a[N]; uint b[]; };", "b[0]", &["`a`", "`b`"]),
        ("layout(binding = 0) uniform B { uint a[N]; uint b; };", "b", &["`a`", "`b`"]),
        ("layout(push_constant) uniform B { uint a[N]; uint b; };", "b", &["`a`", "`b`"]),
        (
            "struct S { uint a[N]; }; layout(binding = 0) buffer B { S s[]; };",
            "s[1].a[0]",
            &["`s` of `B`", "12 bytes each", "8 bytes apart"],
        ),
        (
            "struct S { uint a[N]; }; layout(binding = 0) buffer B { S s; uint b; };",
            "b",
            &["`s`", "`b`"],
        ),
        (
            "#extension GL_EXT_buffer_reference : require
             layout(buffer_reference) buffer B { uint a[N]; uint b; };
             layout(push_constant) uniform P { B p; };",
            "p.b",
            &["`a`", "`b`"],
        ),
    ];
    for (declarations, value, words) in cases {
        let shader = glsl(&format!(
            "layout(constant_id = 0) const int N = 2;
             {declarations}
             layout(binding = 1) buffer Out {{ uint result; }};
             void main() {{ result = {value}; }}"
        ));
        let with = |n: i32| main_of(&shader).specialize(&[("N", n.into())]);
        assert!(with(1).is_ok() && with(2).is_ok(), "{declarations}");
        assert_error(with(3), InvalidArgument, words);
    }
}

/// glslang lays out an array whose length is an expression as if it had one element.
#[test]
fn an_array_that_overlaps_at_the_defaults_is_refused_too() {
    let shader = glsl(
        "layout(constant_id = 0) const int N = 2;
         layout(binding = 0) buffer B { uint a[N * 2]; uint b; };
         void main() { b = 1; }",
    );
    assert_error(main_of(&shader).specialize(&[]), InvalidArgument, &["`a`", "`b`", "macro"]);
}

#[test]
fn an_array_may_grow_where_nothing_is_in_its_way() {
    let shader = glsl(
        "layout(constant_id = 0) const int N = 2;
         layout(binding = 0) buffer Last { uint n; uint last[N]; };
         layout(binding = 1) buffer Padded { uint padded[N]; uvec4 v; };
         layout(binding = 2) buffer Unused { uint unused[N]; uint u; };
         struct S { uint a[N]; uint b; };
         shared S s[2];
         void main() { s[1].b = last[0] + padded[0]; }",
    );
    let grown = main_of(&shader).specialize(&[("N", 4.into())]).unwrap();
    assert_eq!((grown.bindings()[0].min_size_bytes(), grown.shared_bytes()), (20, 40));
}
