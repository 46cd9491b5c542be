// A pass sorts by one digit of four bits. Each workgroup has a block of 256 keys.
#define BLOCK 256
#define DIGITS 16
layout(local_size_x = BLOCK) in;
layout(push_constant) uniform Pass { uint shift; };

uint digit_of(uint key) { return key >> shift & DIGITS - 1; }

// The counts are ordered by digit and then by block, so their prefix sums are places in the output.
uint slot_of(uint digit) { return digit * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
