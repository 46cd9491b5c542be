// The host's `Walk`: a grid of items (elements, rows or matrices) in three tensors at once.

// A kernel that needs the room for other arguments has fewer.
#ifndef MAX_AXES
#define MAX_AXES 4
#endif
layout(constant_id = 1) const uint AXES = 1;

struct Walk {
    uvec3 origin;
    uint count;
    uvec4 axes[MAX_AXES]; // The three strides, then the size. The innermost axis is first.
};

// Where item `index` starts in each tensor.
uvec3 locate(Walk walk, uint index) {
    uvec3 at = walk.origin;
    [[unroll]] for (uint i = 0; i + 1 < AXES; i++) {
        at += index % walk.axes[i].w * walk.axes[i].xyz;
        index /= walk.axes[i].w;
    }
    return at + index * walk.axes[AXES - 1].xyz;
}
