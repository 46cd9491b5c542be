// How matmul_direct.comp reads floats.
//
// If the direct operand is contiguous along k, a lane loads eight terms of a line as one vector.
// Otherwise it loads four neighbouring lines at each of its terms, which serve two fragments.

#include "operands.glsl"

// A step's loads: the vectors of each line, or else a quad of lines at each place of each slice.
const uint HELD = ALONG_K(DIRECT) ? SLICES / 2 : SLICES;
uvec4 fetched[2 * ACROSS][HELD], held[2 * ACROSS][HELD];
uint direct_starts[2 * ACROSS]; // In loads.

void find_direct_starts() {
    EACH(i, 2 * ACROSS) {
        uint quad = min(first_line / 4 + i / 4 * 8 + LINE % 2 * 4 + LINE / 2, outer.y / 4 - 1);
        uint term = PLACE + i % 2 + i / 2 % 2 * 8;
        direct_starts[i] = ALONG_K(DIRECT) ? (origin[DIRECT] + own_line(i) * strides[DIRECT]) / 8
                                           : (origin.y + term * strides.y) / 4 + quad;
    }
}

void fetch_direct(uint start) {
    if (ALONG_K(DIRECT)) EACH(i, 2 * ACROSS) EACH(pair, HELD) {
        uint term = start + pair * 32 + QUARTER * 8;
        fetched[i][pair] =
            has_term(term) ? load_vector(DIRECT, direct_starts[i] + term / 8) : uvec4(0);
    }
    if (!ALONG_K(DIRECT)) EACH(slice, HELD) EACH(i, 2 * ACROSS) {
        uint first = start + slice * 16, at = direct_starts[i] + first * (strides.y / 4);
        bool is_there = has_term(first + PLACE + i % 2 + i / 2 % 2 * 8);
        fetched[i][slice] = is_there ? b_quads[at].xyxy : uvec4(0);
    }
}

// Of one of this lane's lines in a slice, one of its four places.
ELEMENT held_element(uint slice, uint line, uint place) {
    if (ALONG_K(DIRECT)) return UNPACK(held[line][slice / 2][slice % 2 * 2 + place / 2])[place % 2];
    return UNPACK(
        held[(line / 4 * 4 + place) % (2 * ACROSS)][slice % HELD][line / 2 % 2])[line % 2];
}

bool has_staged_term(uint term) {
    return has_term(term);
}

uint a_vector(uint term) {
    return a_term(term) / 8;
}

uvec4 in_direct_order(uvec4 vector) {
    return vector;
}

// A lane has the sums for the line `line` of two neighbouring LINEs. This is where those are among
// its sums of a row.
uint sum_place(uint line, uint neighbour) {
    return ALONG_K(DIRECT) ? 2 * line + neighbour : line / 4 * 8 + neighbour * 4 + line % 4;
}
