// The sizes of buffers, and the buffer that an address points into.

uint size_of(const uint region) {
    return parameters.regions[region].size;
}

// The region and the offset of an address, if it is in `region` and that fits it better than
// `best`. Ranges can overlap, so one that holds the whole access and allows it comes first.
uvec3 better_match(const uvec3 best, const uint wanted, const uvec2 address, const uint bytes,
                   const bool writes) {
    uint region = wanted < parameters.region_count ? wanted : 0;
    uvec2 start = parameters.regions[region].address;
    uint size = size_of(region);
    uint offset = address.x - start.x;
    bool is_near = address.y - start.y == uint(address.x < start.x);
    bool is_allowed = parameters.regions[region].is_writable >= uint(writes);
    // An address just past the end names the buffer that was overrun.
    uint rank = uint(offset - size < 256);
    rank = offset < size ? 2 + uint(bytes <= size - offset) * (1 + uint(is_allowed)) : rank;
    rank *= uint(is_near) * uint(size != 0);
    bool is_nearer_overrun = all(bvec3(rank == 1, best.z == 1, offset < best.y));
    bool is_better = any(bvec2(rank > best.z, is_nearer_overrun));
    return mix(best, uvec3(region, offset, rank), bvec3(is_better));
}

// The region and the offset of an access through an address. A bad access gets region 0.
uvec2 find_address(const uint record, const uvec2 address, const uint bytes, const uint alignment,
                   const bool writes) {
    const uint ALLOWED = 4;
    uint first = parameters.first_buffer;
    // Some drivers limit the iterations of all loops together, so the usual case takes none.
    uvec3 best = better_match(uvec3(0), first, address, bytes, writes);
    best = better_match(best, first + 1, address, bytes, writes);
    best = better_match(best, first + 2, address, bytes, writes);
    best = better_match(best, first + 3, address, bytes, writes);
    if (best.z != ALLOWED) {
        for (uint it = first + 4; it < parameters.region_count && best.z != ALLOWED; it++) {
            best = better_match(best, it, address, bytes, writes);
        }
    }
    bool is_bad = best.z != ALLOWED || (address.x & (alignment - 1)) != 0;
    report_if(is_bad && record != NO_RECORD, record, 5, address.x, address.y, bytes, best.x, best.y);
    return uvec2(is_bad ? 0 : best.x, best.y);
}
