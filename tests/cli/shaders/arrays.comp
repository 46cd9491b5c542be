// Adds the buffers of a descriptor array, whose length is LENGTH, or open if that is empty.
#version 450
#extension GL_EXT_nonuniform_qualifier : require
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer Part { int value; } parts[LENGTH];
layout(binding = 1) buffer Sum { int sum; };

void main() {
    for (int i = 0; i < 3; i++) sum = 10 * sum + parts[i].value;
}
