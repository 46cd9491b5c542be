// Tracks which bytes have been written.

#define REGION parameters.regions[region]

bool has_bitmap(const bool is_valid, const uint region) {
    return all(bvec2(is_valid, group < REGION.bitmap_groups));
}

// The index of the word that has the bits of up to 8 bytes, and those bits.
uvec2 bits_of(const uint region, const uint offset, const uint bytes) {
    uint bit = REGION.first_bit + offset % 32;
    uint word = REGION.bitmap + group * REGION.bitmap_group_stride + offset / 32 + bit / 32;
    return uvec2(word, ((1u << bytes) - 1) << bit % 32);
}

#undef REGION

void note_written(const bool is_valid, const uint region, const uint offset, const uint bytes) {
    if (has_bitmap(is_valid, region)) {
        uvec2 bits = bits_of(region, offset, bytes);
        atomicOr(words[bits.x], bits.y);
    }
}

// Shaders load a whole word to get at one part, so a number counts as written if any byte of it is.
bool is_unwritten(const bool is_valid, const uint region, const uint offset, const uint bytes) {
    bool is_unset = false;
    if (has_bitmap(is_valid, region)) {
        uvec2 bits = bits_of(region, offset, bytes);
        is_unset = (LOAD(words[bits.x]) & bits.y) == 0;
    }
    return is_unset;
}

// As `note_written`, for `lines` runs of `bytes` bytes that lie `stride` apart.
void note_block_written(const uint cell_bytes, const bool is_valid, const uint region,
                        const uint offset, const uint bytes, const uint lines, const uint stride) {
    for (uint line = 0; line < lines && has_bitmap(is_valid, region); line++) {
        for (uint at = 0; at < bytes; at += cell_bytes) {
            note_written(true, region, offset + line * stride + at, cell_bytes);
        }
    }
}

// Reports each unwritten cell of such a block.
void check_block_written(const uint record, const uint cell_bytes, const bool is_valid,
                         const uint region, const uint offset, const uint bytes, const uint lines,
                         const uint stride) {
    for (uint line = 0; line < lines && has_bitmap(is_valid, region); line++) {
        for (uint at = 0; at < bytes; at += cell_bytes) {
            uint cell = offset + line * stride + at;
            report_if(is_unwritten(true, region, cell, cell_bytes), record, 2, region, cell, 0, 0, 0);
        }
    }
}
