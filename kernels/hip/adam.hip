// One fused Adam step in fp32, which measures memory: 16 bytes are read and 12 written an element.
//
// A block takes UNROLL x THREADS consecutive groups of four elements. A thread issues all its
// 16-byte loads before it uses any. The last block goes element by element if it is not whole.
// Results go to arrays of their own, so that every launch does the same, checkable, work.
#include "chunk.hpp"

struct Adam {
  const float *parameter, *gradient, *mean, *variance;
  float *new_parameter, *new_mean, *new_variance;
  i64 elements;
  float rate, beta1, beta2, epsilon;  // the bias corrections are folded into rate and epsilon
};

// What a step reads, for COUNT neighbouring elements.
template <int COUNT>
struct State {
  using Values = Vector<float, COUNT>;
  Values p, g, m, v;

  __device__ void load(const Adam &a, i64 at) {
    p = *reinterpret_cast<const Values *>(a.parameter + at);
    g = *reinterpret_cast<const Values *>(a.gradient + at);
    m = *reinterpret_cast<const Values *>(a.mean + at);
    v = *reinterpret_cast<const Values *>(a.variance + at);
  }

  // Roundings are spelt out, so that every element is rounded alike.
  __device__ void step(const Adam &a) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      m[i] = __builtin_fmaf(a.beta1, m[i], (1 - a.beta1) * g[i]);
      v[i] = __builtin_fmaf(a.beta2, v[i], (1 - a.beta2) * (g[i] * g[i]));
      p[i] = __builtin_fmaf(-a.rate, m[i] / (__builtin_sqrtf(v[i]) + a.epsilon), p[i]);
    }
  }

  __device__ void store(const Adam &a, i64 at) const {
    *reinterpret_cast<Values *>(a.new_parameter + at) = p;
    *reinterpret_cast<Values *>(a.new_mean + at) = m;
    *reinterpret_cast<Values *>(a.new_variance + at) = v;
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) adam(const Adam a) {
  constexpr int SPAN = 4 * THREADS * UNROLL;
  const i64 first = i64(blockIdx.x) * SPAN;

  if (first + SPAN > a.elements) {
    for (i64 at = first + threadIdx.x; at < a.elements; at += THREADS) {
      State<1> one;
      one.load(a, at), one.step(a), one.store(a, at);
    }
    return;
  }

  State<4> groups[UNROLL];
  const i64 at = first + 4 * threadIdx.x;
#pragma unroll
  for (int i = 0; i < UNROLL; ++i) groups[i].load(a, at + 4 * THREADS * i);
  __builtin_amdgcn_sched_barrier(0);  // or the compiler delays some loads, to save registers
#pragma unroll
  for (int i = 0; i < UNROLL; ++i) groups[i].step(a), groups[i].store(a, at + 4 * THREADS * i);
}
