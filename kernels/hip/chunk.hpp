// Short names for integers and vectors.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

template <typename Element, int LENGTH>
using Vector = Element __attribute__((ext_vector_type(LENGTH)));

using Chunk = Vector<u32, 4>;  // 16 bytes, the most that a thread moves in one access
