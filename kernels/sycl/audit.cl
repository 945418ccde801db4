// Counts the 16-byte chunks in which an output differs from a verified one, and poisons the output,
// so that the next launch to use it must write all of it again. One work-item takes one chunk.

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

kernel void audit(global uint4 *output, global const uint4 *verified, global ulong *count,
                  long chunks, uint poison) {
  const long at = get_global_id(0);
  if (at >= chunks) return;
  if (any(output[at] != verified[at])) atom_inc(count);
  output[at] = poison;
}
