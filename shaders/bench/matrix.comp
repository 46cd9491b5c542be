// Cooperative matrix products on registers, with no loads in the loop: the peak of the matrix units.
//
// Each subgroup loads ROWS matrices A and COLUMNS matrices B, adds
// every product A[r] * B[c] to a sum of its own `steps` times, and stores the total of the sums.
// All matrices are row-major and packed; `totals` has one for each subgroup of the grid.
#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint M = 16;
layout(constant_id = 2) const uint N = 16;
layout(constant_id = 3) const uint K = 16;

const uint ROWS = 2;
const uint COLUMNS = 4;
const int ROW_MAJOR = gl_CooperativeMatrixLayoutRowMajor;

#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

layout(binding = 0) readonly buffer A { float16_t a[]; };
layout(binding = 1) readonly buffer B { float16_t b[]; };
layout(binding = 2) writeonly buffer Totals { float totals[]; };
layout(push_constant) uniform Arguments { uint steps; };

void main() {
    MatrixA left[ROWS];
    MatrixB right[COLUMNS];
    Sum sums[ROWS * COLUMNS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) {
        coopMatLoad(left[r], a, r * M * K, K, ROW_MAJOR);
    }
    [[unroll]] for (uint c = 0; c < COLUMNS; c++) {
        coopMatLoad(right[c], b, c * K * N, N, ROW_MAJOR);
    }
    [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) {
        sums[i] = Sum(0.0);
    }

    for (uint s = 0; s < steps; s++) {
        [[unroll]] for (uint i = 0; i < ROWS * COLUMNS; i++) {
            sums[i] = coopMatMulAdd(left[i / COLUMNS], right[i % COLUMNS], sums[i]);
        }
    }

    [[unroll]] for (uint i = 1; i < ROWS * COLUMNS; i++) {
        sums[0] += sums[i];
    }
    uint tile = gl_WorkGroupID.x * gl_NumSubgroups + gl_SubgroupID;
    coopMatStore(sums[0], totals, tile * M * N, N, ROW_MAJOR);
}
