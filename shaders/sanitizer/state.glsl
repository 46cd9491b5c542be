// The sanitizer's one buffer, and what each invocation knows of itself.
// `src/plan/shadow` lays the buffer out, and writes the parameters at its start.

#if WIDE
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_atomic_int64 : require
#define Key uint64_t
#define TO_KEY(halves) packUint2x32(halves)
#define HALVES(key) unpackUint2x32(key)
#else
#define Key uint
#define TO_KEY(halves) (halves).x
#define HALVES(key) uvec2(key, 0)
#endif

// The shadow is read and written by every workgroup, so all accesses to it are atomic.
#define LOAD(word) atomicLoad(word, gl_ScopeDevice, 0, 0)

// Some bits of a key.
struct Field {
    uvec2 mask;
    uint shift;
    uint largest;
};

// A key names one access. The fields are listed from the most significant down.
struct KeyLayout {
    Field group;
    Field epoch;
    Field subgroup;
    Field subepoch;
    Field local;
    Field tag;
    Field value;
};

// A shared variable, or a range of a buffer. Region 0 is empty.
struct Region {
    uvec2 address;
    uint size;
    uint is_writable;

    // The index in `keys` of its first cell's keys, and how many cells have keys.
    uint keys;
    uint cells;
    // Each workgroup has its own copy of a shared variable. For a buffer the stride is 0.
    uint key_groups;
    uint key_group_stride;
    uint keys_per_cell;
    // For each kind of access, one byte: where a cell's keys for that kind start, or `ABSENT`.
    uint kind_offsets;

    // The index in `words` of its bitmap, in which bit `first_bit + n` says that byte `n` was
    // written. Workgroups from `bitmap_groups` on have no bitmap.
    uint bitmap;
    uint first_bit;
    uint bitmap_groups;
    uint bitmap_group_stride;
};

layout(binding = 0) readonly restrict buffer Parameters {
    uint groups_x;
    uint groups_y;
    // Indices in `words`.
    uint log;
    uint barrier_counts;
    uint barrier_groups;
    uint barrier_sites;
    uint records;
    uint loop_budget;
    // The regions that an address may point into.
    uint first_buffer;
    uint region_count;
    // The number 2, in a form that no compiler can know.
    uint two;
    uint padding;
    // For shared memory and for buffers.
    KeyLayout layouts[2];
    Region regions[];
} parameters;

layout(binding = 0) buffer Words { uint words[]; };
layout(binding = 0) buffer Keys { Key keys[]; };

// The indices of this invocation's workgroup in the dispatch, and of itself in the workgroup.
uint group;
uint local;

bool is_first_invocation() {
    return local == 0;
}
