// One fused Adam step in fp32, which measures memory: 16 bytes are read and 12 written an element.
//
// A block takes UNROLL x THREADS consecutive groups of four elements. A thread issues all its
// 16-byte loads before it uses any. The last block goes element by element if it is not whole.
// Results go to arrays of their own, so that every launch does the same, checkable, work.

struct Adam {
  const float *parameter, *gradient, *mean, *variance;
  float *new_parameter, *new_mean, *new_variance;
  long long elements;
  float rate, beta1, beta2, epsilon;  // the bias corrections are folded into rate and epsilon
};

// Updates p, m and v. Roundings are spelt out, so that every element is rounded alike.
__device__ inline void step(const Adam &a, float &p, float g, float &m, float &v) {
  m = __fmaf_rn(a.beta1, m, __fmul_rn(1 - a.beta1, g));
  v = __fmaf_rn(a.beta2, v, __fmul_rn(1 - a.beta2, __fmul_rn(g, g)));
  p = __fmaf_rn(-a.rate, __fdiv_rn(m, __fadd_rn(__fsqrt_rn(v), a.epsilon)), p);
}

__device__ inline float4 load(const float *array, long long at) {
  return __ldg(reinterpret_cast<const float4 *>(array + at));
}

__device__ inline void store(float *array, long long at, float4 values) {
  *reinterpret_cast<float4 *>(array + at) = values;
}

extern "C" __global__ void __launch_bounds__(THREADS) adam(const Adam a) {
  constexpr int SPAN = 4 * THREADS * UNROLL;
  const long long first = (long long)blockIdx.x * SPAN;

  if (first + SPAN > a.elements) {
    for (long long at = first + threadIdx.x; at < a.elements; at += THREADS) {
      float p = a.parameter[at], m = a.mean[at], v = a.variance[at];
      step(a, p, a.gradient[at], m, v);
      a.new_parameter[at] = p, a.new_mean[at] = m, a.new_variance[at] = v;
    }
    return;
  }

  float4 p[UNROLL], g[UNROLL], m[UNROLL], v[UNROLL];
#pragma unroll
  for (int i = 0; i < UNROLL; ++i) {
    const long long at = first + 4 * (i * THREADS + threadIdx.x);
    p[i] = load(a.parameter, at), g[i] = load(a.gradient, at);
    m[i] = load(a.mean, at), v[i] = load(a.variance, at);
  }
#pragma unroll
  for (int i = 0; i < UNROLL; ++i) {
    const long long at = first + 4 * (i * THREADS + threadIdx.x);
    step(a, p[i].x, g[i].x, m[i].x, v[i].x);
    step(a, p[i].y, g[i].y, m[i].y, v[i].y);
    step(a, p[i].z, g[i].z, m[i].z, v[i].z);
    step(a, p[i].w, g[i].w, m[i].w, v[i].w);
    store(a.new_parameter, at, p[i]), store(a.new_mean, at, m[i]), store(a.new_variance, at, v[i]);
  }
}
