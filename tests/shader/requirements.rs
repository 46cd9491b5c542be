use vkrun::{Compiler, Feature, Feature::*, Version};

use crate::*;

#[track_caller]
fn assert_needs(extension: &str, source: &str, expected: &[Feature]) {
    let shader = glsl(&format!(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require
         #extension {extension} : require
         {source}"
    ));
    let mut expected = expected.to_vec();
    expected.sort();
    assert_eq!(shader.requirements().features(), expected);
}

#[test]
fn capabilities_map_to_features() {
    assert_eq!(glsl("void main() {}").requirements().features(), []);
    assert_needs(
        "GL_KHR_shader_subgroup_arithmetic",
        "layout(binding = 0) buffer A { float16_t h; double d; };
         void main() { h *= h; d = subgroupAdd(d); }",
        &[
            ShaderFloat16,
            ShaderFloat64,
            StorageBuffer16BitAccess,
            SubgroupBasic,
            SubgroupArithmetic,
        ],
    );
}

#[test]
fn the_older_subgroup_operations_need_their_extensions() {
    let shader = glsl(
        "#extension GL_ARB_shader_ballot : require
         #extension GL_ARB_shader_group_vote : require
         layout(binding = 0) buffer A { uint x; };
         void main() { x = readFirstInvocationARB(x) + uint(anyInvocationARB(x > 0)); }",
    );
    let expected = ["VK_EXT_shader_subgroup_ballot", "VK_EXT_shader_subgroup_vote"];
    assert_eq!(shader.requirements().extensions(), expected);
}

#[test]
fn atomics_need_the_feature_of_their_storage_alone() {
    assert_needs(
        "GL_EXT_shader_atomic_int64",
        "shared uint64_t n; void main() { atomicAdd(n, 1ul); }",
        &[ShaderInt64, ShaderSharedInt64Atomics],
    );
    assert_needs(
        "GL_EXT_shader_atomic_float",
        "layout(binding = 0) buffer A { float x[]; }; shared float s;
         void main() { atomicAdd(x[1], atomicExchange(s, 1.0)); }",
        &[ShaderBufferFloat32AtomicAdd, ShaderSharedFloat32Atomics],
    );
}

#[test]
fn needs_without_a_capability_of_their_own_are_found() {
    assert_needs(
        "GL_EXT_null_initializer",
        "shared uint n = {}; void main() { n++; }",
        &[ShaderZeroInitializeWorkgroupMemory],
    );
    assert_needs(
        "GL_EXT_shader_realtime_clock",
        "void main() { clockRealtime2x32EXT(); }",
        &[ShaderDeviceClock],
    );
    let modes = "OpExecutionMode %main LocalSize 1 1 1
        OpExecutionMode %main RoundingModeRTZ 16
        OpExecutionMode %main DenormPreserve 64";
    assert_eq!(
        assemble(modes, "", "").unwrap().requirements().features(),
        [ShaderDenormPreserveFloat64, ShaderRoundingModeRtzFloat16]
    );
    let newest = Compiler::new().target(Version::new(1, 6));
    let shader = compile(&newest, "layout(local_size_x_id = 0) in; void main() {}").unwrap();
    assert_eq!(shader.requirements().features(), [Maintenance4]);
}

#[test]
fn a_vendors_instruction_set_needs_its_extension() {
    let shader = glsl(
        "#extension GL_AMD_shader_trinary_minmax : require
         layout(binding = 0) buffer A { vec3 x; };
         void main() { x.x = mid3(x.x, x.y, x.z); }",
    );
    assert_eq!(shader.requirements().extensions(), ["VK_AMD_shader_trinary_minmax"]);
}

#[test]
fn the_second_cooperative_matrices_get_the_spirv_that_they_need() {
    let source = "#extension GL_KHR_memory_scope_semantics : require
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_NV_cooperative_matrix2 : require
        layout(binding = 0) buffer A { float x[]; };
        #define MATRIX coopmat<float, gl_ScopeWorkgroup, 32, 32, gl_MatrixUseAccumulator>
        float twice(const in uint row, const in uint column, const in float v) { return v * x[0]; }
        void main() {
            MATRIX m = MATRIX(1);
            coopMatPerElementNV(m, m, twice);
            coopMatStore(m, x, 1, 32, gl_CooperativeMatrixLayoutRowMajor);
        }";
    let shader = match compile(&Compiler::new().optimize(true), source) {
        Err(error) if error.to_string().contains("extension not supported") => {
            return support::skip("the compiler lacks GL_NV_cooperative_matrix2");
        }
        compiled => compiled.unwrap(),
    };
    assert_valid(&shader);
    assert_eq!(shader.version(), Version::new(1, 6));
    for feature in [CooperativeMatrixWorkgroupScope, CooperativeMatrixPerElementOperations] {
        assert!(shader.requirements().features().contains(&feature), "{feature}");
    }
}
