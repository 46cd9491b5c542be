#version 450
// The functions that the line counter links into a kernel. It is never run itself.
//
// Each adds to a pair of 64-bit counters, once for a subgroup. The buffer holds `COPIES` copies of
// all counters, over which the workgroups are spread so that their atomics seldom meet. Its first
// word is the subgroup size. `src/spirv/instrument/counter` reads it.
//
// The lanes of a subgroup access memory in one instruction, so all have the same `size`. They
// compare addresses in loops that a driver can unroll, because lavapipe limits an invocation's
// iterations.
//
// Every parameter is `const`, which makes the compiler pass it by value.
//! target 1.3
//! optimize off
//! debug on
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require

#define COPIES 32u
#define SECTOR_BYTES 32u
#define BANKS 32u
#define BANK_BYTES 4u

layout(binding = 0) buffer Counts { uint words[]; };

// Every function takes `self`: the copy of the counters, the lane, and a constant that is the
// device's largest subgroup size.
#define COPY self.x
#define LANE self.y
#define LANES self.z

uvec3 begin(const uvec3 group, const uint lane, const uint lanes) {
    return uvec3((group.x + 5 * group.y + 11 * group.z) % COPIES, lane, lanes);
}

void add_wide(const uint word, const uint amount) {
    if (atomicAdd(words[word], amount) + amount < amount) atomicAdd(words[word + 1], 1);
}

void add_pair(const uvec3 self, const uint pair, const uint first, const uint second) {
    if (subgroupElect()) {
        const uint word = 1 + 4 * (pair * COPIES + COPY);
        add_wide(word, first);
        add_wide(word + 2, second);
    }
}

// Called once by each invocation.
void note_subgroup_size(const uint size) {
    if (subgroupElect()) atomicMax(words[0], size);
}

// Counts the invocations that run a block, and their subgroups.
void count_block(const uvec3 self, const uint pair) {
    add_pair(self, pair, subgroupBallotBitCount(subgroupBallot(true)), 1);
}

bool has_lane(const uvec4 lanes, const uint lane) {
    return (lanes[lane / 32] >> lane % 32 & 1) != 0;
}

// Counts the sectors that an access to a buffer touches, and the fewest that could hold its bytes.
// `buffer_id` tells apart the buffers, or the upper halves of addresses.
void count_sectors(
    const uvec3 self, const uint pair, const uint buffer_id, const uint offset, const uint size
) {
    const uvec4 running = subgroupBallot(true);
    const uint first = offset / SECTOR_BYTES, last = (offset + size - 1) / SECTOR_BYTES;
    // Whether an earlier lane has the same offset, the first sector, and the last sector.
    uvec3 met = uvec3(0);
    [[unroll]] for (uint other = 0; other < LANES; other++) {
        const uvec2 theirs = subgroupShuffle(uvec2(buffer_id, offset), other);
        const bool is_running = has_lane(running, other);
        const bool counts = is_running && other < LANE && theirs.x == buffer_id;
        const uint start = theirs.y / SECTOR_BYTES;
        const uint span = (theirs.y + size - 1) / SECTOR_BYTES - start;
        const bvec3 meets = bvec3(theirs.y == offset, first - start <= span, last - start <= span);
        met |= uvec3(meets) * uint(counts);
    }
    const uint new_sectors = last - first + 1 - met.y - met.z * uint(last != first);
    const uint sectors = subgroupAdd((1 - met.x) * new_sectors);
    const uint bytes = subgroupAdd((1 - met.x) * size);
    add_pair(self, pair, sectors, min(sectors, (bytes + SECTOR_BYTES - 1) / SECTOR_BYTES));
}

// Counts the passes that an access to shared memory takes, and the fewest that its words could.
// In a pass each bank serves one word, to any number of lanes.
void count_banks(const uvec3 self, const uint pair, const uint offset, const uint size) {
    const uvec4 running = subgroupBallot(true);
    const uint word = offset / BANK_BYTES, width = (size + BANK_BYTES - 1) / BANK_BYTES;
    bool is_repeat = false;
    [[unroll]] for (uint other = 0; other < LANES; other++) {
        const bool is_same = subgroupShuffle(word, other) == word;
        const bool repeats = all(bvec3(is_same, other < LANE, has_lane(running, other)));
        is_repeat = is_repeat || repeats;
    }
    // The busiest bank is one in which some lane's access starts.
    const uvec4 distinct = subgroupBallot(!is_repeat);
    uint in_my_bank = 0;
    [[unroll]] for (uint other = 0; other < LANES; other++) {
        const uint distance = (word - subgroupShuffle(word, other)) % BANKS;
        in_my_bank += uint(has_lane(distinct, other)) * ((width + BANKS - 1 - distance) / BANKS);
    }
    const uint fewest = (subgroupBallotBitCount(distinct) * width + BANKS - 1) / BANKS;
    add_pair(self, pair, subgroupMax(in_my_bank), fewest);
}

// The compiler drops a function that nothing calls.
void main() {
    const uvec3 self = begin(uvec3(0), 0, 0);
    note_subgroup_size(0);
    count_block(self, 0);
    count_sectors(self, 0, 0, 0, 0);
    count_banks(self, 0, 0, 0);
}
