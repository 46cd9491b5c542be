// What the products share that fill fragments element by element.
//
// They rest on which lane holds which element of a fragment, and Vulkan leaves this open. So they
// also try a known product, and start over in a slow way if the layout is another.

layout(constant_id = 13) const uint SUBGROUPS = 4;

// The layout: a lane has two lines of a fragment, LINE and LINE + 8, and on each the places PLACE,
// PLACE + 1, PLACE + 8 and PLACE + 9. The lines of a second factor are its columns.
#define LINE (gl_SubgroupInvocationID / 4)
#define QUARTER (gl_SubgroupInvocationID % 4)
#define PLACE (2 * QUARTER)

uvec2 position_of(uint element) {
    return uvec2(LINE + element / 4 * 8, PLACE + element % 2 + element / 2 % 2 * 8);
}

// This lane's line `i` of a second factor that is contiguous along k. The lines are dealt out so
// that a lane ends up with four neighbouring sums.
uint dealt_line(uint i) {
    return i / 2 * FRAGMENT + LINE / 2 * 4 + LINE % 2 + i % 2 * 2;
}

bool has_term(uint term) {
    return WHOLE_STEPS || term < depth;
}

bool has_the_sizes() {
    Fragment(ELEMENT, gl_MatrixUseA) a;
    Fragment(ELEMENT, gl_MatrixUseB) b;
    Sums sums;
    return FRAGMENT == 16 && WORKGROUP == 32 * SUBGROUPS
        && ivec3(a.length(), b.length(), sums.length()) == ivec3(8);
}

// Multiplies the numbers up to 255, row by row, by a matrix that shifts and scales the columns.
bool multiplies_as_expected(Fragment(ELEMENT, gl_MatrixUseA) numbers) {
    Fragment(ELEMENT, gl_MatrixUseB) b;
    EACH(e, 8) {
        uvec2 at = position_of(e);
        b[e] = ELEMENT(float(at.y == (at.x + 1) % 16 ? at.x + 1 : 0));
    }
    Sums product = coopMatMulAdd(numbers, b, Sums(0.0));
    bool is_right = true;
    EACH(e, 8) {
        uvec2 at = position_of(e);
        uint next = at.y + 1;
        is_right = is_right && product[e] == float((at.x * 16 + next % 16) * next);
    }
    return subgroupAll(is_right);
}

float slow_sum(uint row, uint column);

void multiply_slowly() {
    for (uint quad = gl_LocalInvocationIndex; quad < TILE.x * TILE.y / 4; quad += WORKGROUP) {
        uvec2 at = corner + uvec2(quad * 4 / TILE.y, quad * 4 % TILE.y);
        if (at.x >= size.x || at.y >= size.y) continue;
        vec4 sum = vec4(0);
        [[dont_unroll]] for (uint i = 0; i < 4; i++) {
            float own_sum = slow_sum(at.x, min(at.y + i, outer.y - 1));
            sum = mix(sum, vec4(own_sum), equal(QUAD, uvec4(i)));
        }
        store_sums(at.x, at.y, sum);
    }
}
