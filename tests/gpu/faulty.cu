// Kernels that go wrong on purpose. One thread each.

// It ends by itself, by the wall clock, whatever becomes of its process: the card may be shared.
extern "C" __global__ void overrun(unsigned long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    __nanosleep(100000);
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < nanoseconds);
}

extern "C" __global__ void stray(unsigned long long address) {
  asm volatile("st.global.u32 [%0], 1;" : : "l"(address) : "memory");
}
