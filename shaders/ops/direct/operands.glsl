// Operands of 16-bit floats, for the products that fill fragments element by element.

#define OPERAND(name, slot)                                                                    \
    layout(binding = slot) readonly buffer name##_Vectors { uvec4 name##_vectors[]; };         \
    layout(binding = slot) readonly workgroupcoherent buffer name##_Pinned { \
        uvec4 name##_pinned[]; \
    };
OPERAND(a, 0)
OPERAND(b, 1)
layout(binding = 1) readonly workgroupcoherent buffer BQuads { uvec2 b_quads[]; };

uvec4 load_vector(uint operand, uint index) {
    if (PINS_LOADS) return operand == A ? a_pinned[index] : b_pinned[index];
    return operand == A ? a_vectors[index] : b_vectors[index];
}

float element_of(uvec4 vector, uint at) {
    return float(UNPACK(vector[at % 8 / 2])[at % 2]);
}

float slow_sum(uint row, uint column) {
    float sum = 0.0;
    [[dont_unroll]] for (uint term = 0; term < depth; term++) {
        uint a = origin.x + (A_ALONG_K ? a_row(row) + a_term(term) : term * strides.x + row);
        uint b = origin.y + (B_ALONG_K ? column * strides.y + term : term * strides.y + column);
        sum += element_of(a_vectors[a / 8], a) * element_of(b_vectors[b / 8], b);
    }
    return sum;
}
