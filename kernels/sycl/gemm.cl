// D = alpha * op(A) * op(B) + beta * C in fp32 or fp64, on any SYCL device that takes OpenCL C.
//
// A work-group owns a TILE x TILE square of one D. For each TILE_K steps of the sum it copies a
// slab of A and of B into local memory, with K outermost whatever their layout, and with zeros
// past their edges. A work-item keeps ITEM_N vectors of WIDTH sums, which lie along M as D does.
//
// Constants: REAL, WIDTH, TILE, TILE_K, ITEM_N, A_K_MAJOR, B_K_MAJOR.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define ITEMS_M (TILE / WIDTH)
#define ITEMS (ITEMS_M * (TILE / ITEM_N))

typedef REAL real;
typedef JOIN(REAL, WIDTH) vector;

// A work-item reads a vector along the rows in memory, or its elements one by one at an edge.
// `outer` runs along M for A, and along N for B.
inline void stage(local real *slab, global const real *from, long pitch, bool k_major,
                  long outer_left, long k_left) {
  const int length = k_major ? TILE_K : TILE;
  const long rows = k_major ? outer_left : k_left, columns = k_major ? k_left : outer_left;
  for (int at = get_local_id(0) * WIDTH; at < TILE * TILE_K; at += ITEMS * WIDTH) {
    const int row = at / length, column = at % length;
    real run[WIDTH];
    if (row < rows && column + WIDTH <= columns) {
      JOIN(vstore, WIDTH)(JOIN(vload, WIDTH)(0, from + row * pitch + column), 0, run);
    } else {
      for (int i = 0; i < WIDTH; ++i) {
        run[i] = row < rows && column + i < columns ? from[row * pitch + column + i] : 0;
      }
    }
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) slab[k_major ? (column + i) * TILE + row : at + i] = run[i];
  }
}

// Pitches count elements. C has the pitch of D, and is not read if beta is 0.
kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(
    global const real *a, global const real *b, global const real *c, global real *d, long m,
    long n, long k, long a_pitch, long b_pitch, long d_pitch, real alpha, real beta) {
  local real a_slab[TILE_K * TILE], b_slab[TILE_K * TILE];

  const long tiles_m = (m + TILE - 1) / TILE, tiles_n = (n + TILE - 1) / TILE;
  const long tile = get_group_id(0), matrix = tile / (tiles_m * tiles_n);
  const long first_m = tile % tiles_m * TILE, first_n = tile / tiles_m % tiles_n * TILE;
  const int item_m = get_local_id(0) % ITEMS_M * WIDTH, item_n = get_local_id(0) / ITEMS_M * ITEM_N;
  a += A_K_MAJOR ? (matrix * m + first_m) * a_pitch : matrix * k * a_pitch + first_m;
  b += B_K_MAJOR ? (matrix * n + first_n) * b_pitch : matrix * k * b_pitch + first_n;

  vector sums[ITEM_N];
  for (int j = 0; j < ITEM_N; ++j) sums[j] = 0;

  for (long done = 0; done < k; done += TILE_K) {
    stage(a_slab, a + done * (A_K_MAJOR ? 1 : a_pitch), a_pitch, A_K_MAJOR, m - first_m, k - done);
    stage(b_slab, b + done * (B_K_MAJOR ? 1 : b_pitch), b_pitch, B_K_MAJOR, n - first_n, k - done);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 0; step < TILE_K; ++step) {
      const vector along_m = JOIN(vload, WIDTH)(0, a_slab + step * TILE + item_m);
#pragma unroll
      for (int j = 0; j < ITEM_N; ++j) {
        sums[j] = fma(along_m, (vector)b_slab[step * TILE + item_n + j], sums[j]);
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  for (int j = 0; j < ITEM_N && first_n + item_n + j < n; ++j) {
    real row[WIDTH];
    JOIN(vstore, WIDTH)(alpha * sums[j], 0, row);
    const long at = (matrix * n + first_n + item_n + j) * d_pitch + first_m + item_m;
    for (int i = 0; i < WIDTH && first_m + item_m + i < m; ++i) {
      d[at + i] = beta == 0 ? row[i] : fma(beta, c[at + i], row[i]);
    }
  }
}
