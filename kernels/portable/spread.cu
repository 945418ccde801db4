// Lays out an input from the table of its rows: row r is the table's row `ids[r]`. The blocks take
// rows in turn, and a thread moves 16 bytes at a time.
#include "unit.cuh"

struct alignas(16) Words {
  u32 at[4];
};

extern "C" __global__ void __launch_bounds__(THREADS)
    spread(Words *target, const Words *table, const u64 *ids, u64 rows, u64 chunks_a_row,
           u32 blocks) {
  for (u64 row = blockIdx.x; row < rows; row += blocks) {
    const Words *source = table + ids[row] * chunks_a_row;
    for (u64 at = threadIdx.x; at < chunks_a_row; at += THREADS) {
      target[row * chunks_a_row + at] = source[at];
    }
  }
}
