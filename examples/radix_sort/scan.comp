#version 450
// Replaces each count by the sum of those before it, in one workgroup.
#define SIZE 256
layout(local_size_x = SIZE) in;
layout(binding = 0) buffer Counts { uint counts[]; };
shared uint totals[SIZE];

void main() {
    uint local = gl_LocalInvocationID.x, each = (counts.length() + SIZE - 1) / SIZE;
    uint first = local * each, end = min(first + each, counts.length());
    uint sum = 0;
    for (uint i = first; i < end; i++) sum += counts[i];
    totals[local] = sum;
    barrier();

    sum = 0;
    for (uint other = 0; other < local; other++) sum += totals[other];
    for (uint i = first; i < end; i++) {
        uint count = counts[i];
        counts[i] = sum;
        sum += count;
    }
}
