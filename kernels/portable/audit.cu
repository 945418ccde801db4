// Reads back what a launch stored, and compares it with what the first launch stored.
//
// A block takes CHUNKS x THREADS chunks of 16 bytes, and each thread takes a checksum of its own.
// The first audit records those, and later ones compare. The records count the audits, so that a
// graph can replay this launch unchanged. agent/measure/audit.py reads the log.
//
// A launch that lost a store would leave its predecessor's bits, which are right. So the audit then
// poisons one pair of chunks in POISON_SPACING, another one each time. Poisoning them all would
// double its cost.
#include "checksum.cuh"

struct alignas(16) Words {
  u32 at[4];
};

struct alignas(8) Record {
  u32 checksum, audits;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    audit(Words *output, Record *records, Mismatches *log, u64 chunks, u32 poison, u32 poisons) {
  const u64 first = u64(blockIdx.x) * CHUNKS * THREADS + threadIdx.x;
  Record &record = records[u64(blockIdx.x) * THREADS + threadIdx.x];
  const Record earlier = record;

  constexpr int IN_FLIGHT = 8;
  Checksum checksum;
#pragma unroll 1
  for (int i = 0; i < CHUNKS; i += IN_FLIGHT) {
    Words found[IN_FLIGHT] = {};
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; ++j) {
      if (const u64 at = first + (i + j) * THREADS; at < chunks) found[j] = output[at];
    }
#pragma unroll
    for (const Words &words : found) {
#pragma unroll
      for (const u32 word : words.at) checksum.add(word);
    }
  }
  record = {earlier.audits ? earlier.checksum : checksum.value, earlier.audits + 1};
  if (earlier.audits && checksum.value != earlier.checksum) log->count(earlier.audits);

  if (!poisons) return;
#pragma unroll 1
  for (int i = 0; i < CHUNKS; ++i) {
    const u64 at = first + i * THREADS;
    if (at < chunks && (u32(at / 2) + earlier.audits) % POISON_SPACING == 0) {
      output[at] = {{poison, poison, poison, poison}};
    }
  }
}
