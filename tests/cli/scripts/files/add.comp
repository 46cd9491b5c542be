#version 450
#include "amount.glsl"
layout(binding = 0) buffer Data { uint total; };
void main() { total += AMOUNT; }
