// The part of CUDA C++ that the bundled kernels use, for the host.
#pragma once
#include <math.h>

#include "fibres.h"

#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // right only without clusters; the dynamic kind is rewritten
#define threadIdx (emulator::self->index)
#define blockIdx (emulator::self->block->index)
#define blockDim (emulator::block_extents)
#define gridDim (emulator::grid_extents)

template <class T> struct alignas(2 * sizeof(T)) Vector2 { T x, y; };
template <class T> struct alignas(4 * sizeof(T)) Vector4 { T x, y, z, w; };
using float2 = Vector2<float>;
using float4 = Vector4<float>;
using int2 = Vector2<int>;
using int4 = Vector4<int>;
using uint2 = Vector2<unsigned>;
using uint4 = Vector4<unsigned>;

struct CUtensorMap {
    char *base;
    int64_t element_bytes, swizzle_bytes, extents[2], stride_bytes, box[2];
    int pixels[4], lower[3], upper[3], steps[3], unused[3];  // for im2col, whose second extent counts all pixels
};

template <class To, class From> To emulated_bits(From value) { return __builtin_bit_cast(To, value); }
inline unsigned __float_as_uint(float value) { return emulated_bits<unsigned>(value); }
inline float __uint_as_float(unsigned value) { return emulated_bits<float>(value); }
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }
template <class T> T __ldg(const T *from) { return *from; }
template <class T> T __ldcg(const T *from) { return *from; }
template <class T> void __stcg(T *to, T value) { *to = value; }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
inline void __threadfence() {}
inline void __syncthreads() {
    emulator::meet(emulator::self->block->barriers[0], [] { return emulator::self->block->alive; });
}
inline void __syncwarp() { emulator::meet_warp(); }

template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
    emulator::require(mask == ~0u, "only whole warps are emulated");
    T found;
    emulator::across_warp(value, [&](auto of) { found = of(lane % 32); });
    return found;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip) {
    return __shfl_sync(mask, value, emulator::self->lane ^ flip);
}

template <class T, class U> T atomicAdd(T *to, U value) {
    const T old = *to;
    return *to += value, old;
}
inline unsigned atomicInc(unsigned *to, unsigned last) {
    const unsigned old = *to;
    return *to = old >= last ? 0 : old + 1, old;
}

inline size_t __cvta_generic_to_shared(const void *pointer) {
    return static_cast<const char *>(pointer) - emulator::self->block->shared;
}

namespace emulator {

template <class T> T &in_shared(unsigned address, Block *block = self->block) {
    require(address % alignof(T) == 0 && address + sizeof(T) <= shared_bytes, "a bad address in shared memory");
    return *reinterpret_cast<T *>(block->shared + address);
}

inline float widened(uint16_t bits, bool brain) {
    return brain ? __uint_as_float(unsigned(bits) << 16) : float(emulated_bits<_Float16>(bits));
}

inline uint16_t narrowed(float value, bool brain) {
    if (!brain) return emulated_bits<uint16_t>(_Float16(value));
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

}  // namespace emulator
