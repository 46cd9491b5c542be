//! HLSL's registers and matrices.

use vkrun::{BindingKind, ErrorKind};

use crate::{support::assert_error, *};

fn source(declarations: &str, body: &str) -> String {
    format!("{declarations}\n[numthreads(4, 1, 1)] void main() {{ {body} }}")
}

/// The bindings as `name set.binding`, which must not depend on the compiler's settings.
#[track_caller]
fn bindings(declarations: &str, body: &str) -> Vec<String> {
    let compilers =
        [Compiler::new(), Compiler::new().optimize(true), Compiler::new().debug_info(true)];
    let [plain, others @ ..] = compilers.map(|compiler| {
        let shader = compiler.source(Language::Hlsl, "test", &source(declarations, body)).unwrap();
        assert_valid(&shader);
        let loaded = Shader::from_spirv(bytes_of(&shader)).unwrap();
        let all = main_of(&loaded).bindings().iter();
        all.map(|it| format!("{} {}.{}", it.name(), it.set(), it.binding())).collect::<Vec<_>>()
    });
    assert!(others.iter().all(|other| *other == plain), "{plain:?} and {others:?}");
    plain
}

#[test]
fn only_registers_that_clash_get_new_numbers() {
    let found = bindings(
        "StructuredBuffer<float> a : register(t0);
         RWStructuredBuffer<float> b : register(u0);
         cbuffer C : register(b0) { float c; float more; };
         ByteAddressBuffer d : register(t3);
         RWByteAddressBuffer e : register(u0, space1);
         tbuffer F : register(t0, space1) { float f; float also; };
         StructuredBuffer<float> unused : register(t1);
         cbuffer G : register(b1) { float g; float too; };",
        "b[0] = a[0] + c + d.Load(0) + f + g; e.Store(0, 1);",
    );
    assert_eq!(found, ["b 0.0", "G 0.1", "d 0.3", "a 0.4", "C 0.5", "e 1.0", "F 1.1"]);
}

#[test]
fn textures_their_arrays_and_samplers_clash_like_buffers() {
    let found = bindings(
        "Texture2D<float> layers[3] : register(t0);
         RWTexture2D<float> picture : register(u0);
         Buffer<float> table : register(t1);
         SamplerState smooth : register(s1);
         RWBuffer<float> texels : register(u1);",
        "picture[int2(0, 0)] = layers[2].SampleLevel(smooth, 0, 0); texels[0] = table[0];",
    );
    assert_eq!(found, ["picture 0.0", "texels 0.1", "layers 0.2", "table 0.3", "smooth 0.4"]);
}

#[test]
fn a_texture_and_a_sampler_with_one_number_stay_combined() {
    let text = source(
        "Texture2D<float> picture : register(t0); SamplerState smooth : register(s0);
         RWStructuredBuffer<float> result : register(u0);",
        "result[0] = picture.SampleLevel(smooth, 0, 0);",
    );
    let shader = Compiler::new().source(Language::Hlsl, "test", &text).unwrap();
    let combined = main_of(&shader).binding("smooth").unwrap();
    assert_eq!((combined.binding(), combined.kind()), (1, BindingKind::CombinedImageSampler));
    assert_eq!(main_of(&shader).binding("picture").unwrap(), combined);
}

#[test]
fn explicit_bindings_never_move_and_may_alias() {
    let found = bindings(
        "[[vk::binding(0)]] StructuredBuffer<float> before;
         [[vk::binding(0)]] RWStructuredBuffer<float> after;
         // [[vk::binding(0)]]
         RWStructuredBuffer<float> other : register(u0);",
        "after[0] = before[1]; other[0] = 1;",
    );
    assert!(matches!(&*found[0], "after 0.0" | "before 0.0"), "{found:?}");
    assert_eq!(found[1..], ["other 0.1"]);
}

/// What `glslc` makes of a file by itself.
fn ready_made(name: &str, text: &str, flags: &str) -> Result<Shader> {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), name, text);
    run_tool(dir.path(), &format!("glslc -fshader-stage=compute {flags} {name} -o made.spv"));
    Shader::from_file(dir.path().join("made.spv"))
}

#[test]
fn a_ready_made_module_with_clashing_registers_is_refused() {
    let clash = source(
        "StructuredBuffer<float> a : register(t2); RWStructuredBuffer<float> b : register(u2);",
        "b[0] = a[0];",
    );
    let invalid = ErrorKind::InvalidShader;
    assert_error(ready_made("a.hlsl", &clash, ""), invalid, &["`a`", "`b`", "0.2", "vk::binding"]);
    assert_error(ready_made("a.hlsl", &clash, "-O"), invalid, &["different resources", "0.2"]);
    let other_type = clash.replace("RWStructuredBuffer<float>", "RWStructuredBuffer<uint>");
    assert_error(ready_made("a.hlsl", &other_type, ""), invalid, &["`a`", "`b`"]);
    assert_error(ready_made("a.hlsl", &other_type, "-O"), invalid, &["different resources"]);
    let single = clash.replace("numthreads(4", "numthreads(1");
    assert_error(ready_made("a.hlsl", &single, "-O"), invalid, &["different resources"]);
    let shifted = ready_made("a.hlsl", &clash, "-fhlsl-iomap -fuav-binding-base 8").unwrap();
    assert_eq!(main_of(&shifted).binding("b").unwrap().binding(), 10);
}

#[test]
fn a_ready_made_module_keeps_its_true_aliases() {
    let hlsl = source(
        "[[vk::binding(0)]] RWStructuredBuffer<float4> wide;
         [[vk::binding(0)]] RWStructuredBuffer<uint> bits;",
        "bits[0] = wide[1].x;",
    );
    let glsl = |ty| {
        format!(
            "#version 450
             layout(local_size_x = 4) in;
             layout(binding = 0) readonly buffer A {{ {ty} a[]; }};
             layout(binding = 0) buffer B {{ float b[]; }};
             void main() {{ b[0] = float(a[1]); }}"
        )
    };
    for (name, text) in [("a.hlsl", hlsl), ("a.comp", glsl("uint")), ("a.comp", glsl("float"))] {
        for flags in ["", "-O"] {
            let shader = ready_made(name, &text, flags).unwrap();
            assert_eq!(main_of(&shader).bindings().len(), 1);
        }
    }
}

#[test]
fn a_matrix_is_described_in_the_terms_of_its_language() {
    let shapes = |shader: &Shader| -> Vec<_> {
        let members = main_of(shader).binding(1).unwrap().block().unwrap().members().iter();
        members.map(|it| it.matrix().map(|it| (it.rows, it.columns, it.by_rows))).collect()
    };
    let hlsl = source(
        "RWStructuredBuffer<float> o : register(u0);
         cbuffer C : register(b1) { float2x3 a; row_major float2x3 b[2]; float c; };",
        "o[0] = c;",
    );
    let expected = [Some((2, 3, true)), Some((2, 3, true)), None];
    assert_eq!(shapes(&Compiler::new().source(Language::Hlsl, "test", &hlsl).unwrap()), expected);
    assert_eq!(shapes(&ready_made("a.hlsl", &hlsl, "").unwrap()), expected);
    let shader = glsl("layout(binding = 1) uniform C { mat3x2 a; }; void main() {}");
    assert_eq!(shapes(&shader), [Some((2, 3, false))]);
}
