// Takes no arguments, so that data can go to the device and back unchanged.
#version 450
layout(local_size_x = 1) in;
void main() {}
