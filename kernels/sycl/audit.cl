// Reads back what a launch stored, and compares it with what the first launch stored. It is
// kernels/portable/audit.cu in OpenCL C: a record is a checksum and a count of audits, and the log
// is a count of launches and the last one counted.

kernel void audit(global uint4 *output, global uint2 *records, global uint *log, ulong chunks,
                  uint poison, uint poisons) {
  const ulong first = get_group_id(0) * CHUNKS * THREADS + get_local_id(0);
  const uint2 earlier = records[get_global_id(0)];
  const uint audits = earlier.y;
  uint checksum = 0;
  for (ulong at = first; at < min(chunks, first + CHUNKS * THREADS); at += THREADS) {
    const uint words[] = {output[at].x, output[at].y, output[at].z, output[at].w};
    for (int i = 0; i < 4; ++i) checksum = rotate(checksum * 0x9E3779B1u, 15u) + words[i];
    if (poisons && ((uint)(at / 2) + audits) % POISON_SPACING == 0) output[at] = poison;
  }
  records[get_global_id(0)] = (uint2)(audits ? earlier.x : checksum, audits + 1);
  if (audits && checksum != earlier.x && atomic_xchg(log + 1, audits) != audits) atomic_inc(log);
}
