// Finds two accesses to one cell of memory that nothing orders.
//
// Each cell keeps the key of its last write. Any number of other accesses may be unordered among
// themselves, so for each other kind the cell keeps two keys: the largest, and the largest with the
// accessor's bits inverted. Both are of the latest epoch, and they name different accessors if there
// were several. So whoever comes next differs from at least one of them. An update is one
// `atomicMax`, and needs no lock or loop.

// The kinds of access, as `AccessKind` numbers them.
const uint WRITE = 0;
const uint READ = 1;
const uint ATOMIC_WRITE = 2;
const uint ATOMIC_READ = 3;
const uint ABSENT = 0xff;

// An access has three records in a row.
const uint RACE = 0;
const uint SAME_VALUE = 1;
const uint NOT_JUDGED = 2;

uint subgroup;
// The workgroup barriers so far, and the subgroup barriers since the last of those.
uint epoch;
uint subepoch;
// This invocation's key in each layout, less the tag and the value.
Key position[2];
// Whether a count of barriers has outgrown its field.
bool is_saturated[2];

#define FIELD(name) parameters.layouts[space].name
#define MASK(name) TO_KEY(FIELD(name).mask)
#define PLACE(name, number) (Key(min(number, FIELD(name).largest)) << FIELD(name).shift)

void update_position(const uint space) {
    position[space] = PLACE(group, group) | PLACE(epoch, epoch) | PLACE(subgroup, subgroup) |
                      PLACE(subepoch, subepoch) | PLACE(local, local);
    is_saturated[space] = epoch > FIELD(epoch).largest || subepoch > FIELD(subepoch).largest;
}

void set_epochs(const uint new_epoch, const uint new_subepoch) {
    epoch = new_epoch;
    subepoch = new_subepoch;
    update_position(0);
    update_position(1);
}

// A barrier orders the shader's shared memory. This makes it order the shadow too.
void fence() {
    memoryBarrier(gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
}

void pass_workgroup_barrier() {
    set_epochs(epoch + 1, 0);
}

uint current_subepoch() {
    return subepoch;
}

// `latest` is the largest subepoch among the invocations that take part.
void pass_subgroup_barrier(const uint latest) {
    set_epochs(epoch, latest + 1);
}

// `other` if it races with this invocation, and otherwise `found`.
Key pick_race(const Key found, const Key other, const uint space) {
    Key me = position[space];
    Key differs = other ^ me;
    bool in_other_group = (differs & MASK(group)) != 0;
    bool in_this_epoch = (differs & MASK(epoch)) == 0;
    bool is_another = (differs & MASK(local)) != 0;
    bool in_other_subgroup = (differs & MASK(subgroup)) != 0;
    bool is_not_earlier = (other & MASK(subepoch)) >= (me & MASK(subepoch));
    bool exists = other != 0;
    bool races = exists && (in_other_group ||
                            (in_this_epoch && is_another && (in_other_subgroup || is_not_earlier)));
    return races ? other : found;
}

Key accessor_bits(const uint space) {
    return MASK(group) | MASK(subgroup) | MASK(local);
}

// As `pick_race`, for the two keys of one kind of access.
Key pick_among(const Key found, const uint cell, const uint offsets, const uint kind,
               const uint space) {
    uint offset = bitfieldExtract(offsets, 8 * int(kind), 8);
    Key picked = found;
    if (offset != ABSENT) {
        Key largest = LOAD(keys[cell + offset]);
        Key inverted = LOAD(keys[cell + offset + 1]);
        Key smallest = inverted ^ accessor_bits(space);
        picked = pick_race(picked, largest, space);
        picked = pick_race(picked, inverted == 0 ? inverted : smallest, space);
    }
    return picked;
}

void raise(const uint at, const Key key) {
    if (LOAD(keys[at]) < key) atomicMax(keys[at], key);
}

uint hash(const uint value) {
    uint mixed = (value ^ (value >> 16)) * 0x9e3779b1u;
    return ((mixed ^ (mixed >> 15)) * 0x9e3779b1u) >> 16;
}

// Notes an access to one cell, and reports a race. The arguments before `is_valid` are
// constants. `conflicts` has a bit for each kind that conflicts with `kind` and is in the kernel.
void access_cell(const uint record, const uint tag, const uint kind, const uint conflicts,
                 const uint space, const uint cell_bytes, const bool is_valid, const uint region,
                 const uint offset, const uint value) {
#define REGION parameters.regions[region]
    uint index = offset / cell_bytes;
    if (all(bvec3(is_valid, index < REGION.cells, group < REGION.key_groups))) {
        uint cell = REGION.keys + group * REGION.key_group_stride + index * REGION.keys_per_cell;
        uint offsets = REGION.kind_offsets;
        Key me = position[space] | PLACE(tag, tag);

        // Each access notes itself before it looks for others, so the later of two sees the earlier.
        Key last_write = 0;
        if (kind == WRITE) {
            me |= Key(hash(value) & FIELD(value).largest) << FIELD(value).shift;
            last_write = atomicExchange(keys[cell], me);
        } else {
            uint own = cell + bitfieldExtract(offsets, 8 * int(kind), 8);
            raise(own, me);
            raise(own + 1, me ^ accessor_bits(space));
            if ((conflicts & 1u << WRITE) != 0 && (offsets & 0xff) != ABSENT) {
                last_write = LOAD(keys[cell]);
            }
        }
        Key other = pick_race(0, last_write, space);
        if ((conflicts & 1u << READ) != 0) other = pick_among(other, cell, offsets, READ, space);
        if ((conflicts & 1u << ATOMIC_WRITE) != 0) {
            other = pick_among(other, cell, offsets, ATOMIC_WRITE, space);
        }
        if ((conflicts & 1u << ATOMIC_READ) != 0) {
            other = pick_among(other, cell, offsets, ATOMIC_READ, space);
        }

        if (other != 0) {
            Key differs = other ^ me;
            bool is_same_value = kind == WRITE && other == last_write &&
                                 FIELD(value).largest != 0 && (differs & MASK(value)) == 0;
            bool is_unknown = is_saturated[space] && (differs & MASK(group)) == 0;
            uint verdict = is_unknown ? NOT_JUDGED : is_same_value ? SAME_VALUE : RACE;
            report_if(true, record + verdict, 4, region, offset, HALVES(other).x, HALVES(other).y,
                      0);
        }
    }
#undef REGION
}

// As `access_cell`, for `lines` runs of `bytes` bytes that lie `stride` apart. The values are not
// known, so each invocation counts as writing its own.
void access_block(const uint record, const uint tag, const uint kind, const uint conflicts,
                  const uint space, const uint cell_bytes, const bool is_valid, const uint region,
                  const uint offset, const uint bytes, const uint lines, const uint stride) {
    for (uint line = 0; line < lines && is_valid; line++) {
        for (uint at = 0; at < bytes; at += cell_bytes) {
            access_cell(record, tag, kind, conflicts, space, cell_bytes, true, region,
                        offset + line * stride + at, group * 2048 + local);
        }
    }
}
