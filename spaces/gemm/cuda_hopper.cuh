// Hopper's instructions, one to a function. Addresses in shared memory are 32-bit numbers.
#pragma once
#include <cuda.h>
#include <stdint.h>

#define INLINE __device__ __forceinline__
#define QUOTED_(text) #text
#define QUOTED(text) QUOTED_(text)
#define JOINED_(left, right) left##right
#define JOINED(left, right) JOINED_(left, right)

// One lane of the warp, and always the same one.
INLINE bool elected() {
    unsigned chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
    return chosen;
}

template <int count> INLINE void give_up_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count)); }
template <int count> INLINE void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count)); }
INLINE void sync_first_warpgroup() { asm volatile("bar.sync 1, 128;" ::: "memory"); }

// Also makes barriers that were just set up visible to the other blocks.
INLINE void sync_cluster() {
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Between plain stores to shared memory and their use by the copy engine or the tensor cores.
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void barrier_set_up(unsigned barrier, int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

INLINE void barrier_arrive(unsigned barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

INLINE void barrier_arrive_at(unsigned barrier, unsigned rank) {
    asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
                 " mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(barrier), "r"(rank) : "memory");
}

INLINE void barrier_arrive_expecting(unsigned barrier, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Until the phase of this parity is over. On a new barrier, that of parity 1 is.
INLINE void barrier_wait(unsigned barrier, unsigned parity) {
    asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
                 " @!over bra again; }" ::"r"(barrier), "r"(parity) : "memory");
}

INLINE void prefetch_map(const CUtensorMap &map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

template <bool evict_first> INLINE uint64_t cache_policy() {
    uint64_t policy;
    if (evict_first) asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    else asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
    return policy;
}

// With `multicast`, the box goes to each block in `ranks`, and counts on each one's barrier.
template <bool multicast>
INLINE void fetch_box(
    const CUtensorMap &map, int inner, int outer, unsigned to, unsigned barrier, uint16_t ranks, uint64_t policy) {
    if (multicast)
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5, %6;"
                     ::"r"(to), "l"(&map), "r"(inner), "r"(outer), "r"(barrier), "h"(ranks), "l"(policy) : "memory");
    else
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5;"
                     ::"r"(to), "l"(&map), "r"(inner), "r"(outer), "r"(barrier), "l"(policy) : "memory");
}

struct Pixel { int column, row, plane, image; };
struct Shift { uint16_t column, row, plane; };

// From a map for im2col: a line of channels at each of the filter's places from `first` on, moved by `shift`.
template <bool multicast>
INLINE void fetch_pixels(
    const CUtensorMap &map, int channel, Pixel first, Shift shift, unsigned to, unsigned barrier, uint16_t ranks, uint64_t policy) {
#define IM2COL(option, operand) \
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes" option \
                 ".L2::cache_hint [%0], [%1, {%2, %3, %4, %5, %6}], [%7], {%8, %9, %10}," operand " %12;" \
                 ::"r"(to), "l"(&map), "r"(channel), "r"(first.column), "r"(first.row), "r"(first.plane), "r"(first.image), \
                 "r"(barrier), "h"(shift.column), "h"(shift.row), "h"(shift.plane), "h"(ranks), "l"(policy) : "memory")
    if (multicast) IM2COL(".multicast::cluster", " %11,");
    else IM2COL("", "");
}

INLINE void send_box(const CUtensorMap &map, int inner, int outer, unsigned from) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 " cp.async.bulk.commit_group;" ::"l"(&map), "r"(inner), "r"(outer), "r"(from) : "memory");
}

// Until all but the latest of this thread's boxes have been read from shared memory.
template <int latest> INLINE void wait_for_sent() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(latest) : "memory");
}

INLINE void store_shared(unsigned to, uint4 words) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};"
                 ::"r"(to), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
}

// Four 8 × 8 matrices, each laid out as sums are. Lane 8i + r gives the address of row r of matrix i.
INLINE void store_matrices(unsigned to, uint4 pairs) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(to), "r"(pairs.x), "r"(pairs.y), "r"(pairs.z), "r"(pairs.w) : "memory");
}

#if dtype_bf16
#define TYPE "bf16"
#else
#define TYPE "f16"
#endif

INLINE unsigned rounded_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn." TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int latest> INLINE void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(latest) : "memory");
}

// Keeps the compiler from moving a use of a sum across a wait.
INLINE void pin(float &sum) { asm volatile("" : "+f"(sum)::"memory"); }

// The operand numbers of the sums that follow the first four, for each width.
#define AFTER_8(FOUR)
#define AFTER_16(FOUR) AFTER_8(FOUR) FOUR(7, 8, 9, 10)
#define AFTER_24(FOUR) AFTER_16(FOUR) FOUR(11, 12, 13, 14)
#define AFTER_32(FOUR) AFTER_24(FOUR) FOUR(15, 16, 17, 18)
#define AFTER_48(FOUR) AFTER_32(FOUR) FOUR(19, 20, 21, 22) FOUR(23, 24, 25, 26)
#define AFTER_64(FOUR) AFTER_48(FOUR) FOUR(27, 28, 29, 30) FOUR(31, 32, 33, 34)
#define AFTER_96(FOUR) AFTER_64(FOUR) FOUR(35, 36, 37, 38) FOUR(39, 40, 41, 42) \
    FOUR(43, 44, 45, 46) FOUR(47, 48, 49, 50)
#define AFTER_112(FOUR) AFTER_96(FOUR) FOUR(51, 52, 53, 54) FOUR(55, 56, 57, 58)
#define AFTER_128(FOUR) AFTER_112(FOUR) FOUR(59, 60, 61, 62) FOUR(63, 64, 65, 66)
#define AFTER_144(FOUR) AFTER_128(FOUR) FOUR(67, 68, 69, 70) FOUR(71, 72, 73, 74)
#define AFTER_160(FOUR) AFTER_144(FOUR) FOUR(75, 76, 77, 78) FOUR(79, 80, 81, 82)
#define AFTER_176(FOUR) AFTER_160(FOUR) FOUR(83, 84, 85, 86) FOUR(87, 88, 89, 90)
#define AFTER_192(FOUR) AFTER_176(FOUR) FOUR(91, 92, 93, 94) FOUR(95, 96, 97, 98)
#define AFTER_208(FOUR) AFTER_192(FOUR) FOUR(99, 100, 101, 102) FOUR(103, 104, 105, 106)
#define AFTER_224(FOUR) AFTER_208(FOUR) FOUR(107, 108, 109, 110) FOUR(111, 112, 113, 114)
#define AFTER_256(FOUR) AFTER_224(FOUR) FOUR(115, 116, 117, 118) FOUR(119, 120, 121, 122) \
    FOUR(123, 124, 125, 126) FOUR(127, 128, 129, 130)
#define NUMBERS(a, b, c, d) ", %" #a ", %" #b ", %" #c ", %" #d
#define SUMS(a, b, c, d) , "+f"(sums[a - 3]), "+f"(sums[b - 3]), "+f"(sums[c - 3]), "+f"(sums[d - 3])

// A warpgroup's 64 × PRODUCT_WIDTH × 16 product. The descriptors pose as outputs, so that their numbers are fixed.
template <bool a_k_major, bool b_k_major>
INLINE void multiply(float *sums, uint64_t a, uint64_t b, unsigned add) {
#define WGMMA(transposes) \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %2, 0;" \
                 " wgmma.mma_async.sync.aligned.m64n" QUOTED(PRODUCT_WIDTH) "k16.f32." TYPE "." TYPE \
                 " {%3, %4, %5, %6" JOINED(AFTER_, PRODUCT_WIDTH)(NUMBERS) "}, %0, %1, add, 1, 1, " transposes "; }" \
                 : "+l"(a), "+l"(b), "+r"(add) SUMS(3, 4, 5, 6) JOINED(AFTER_, PRODUCT_WIDTH)(SUMS))
    if constexpr (a_k_major && b_k_major) WGMMA("0, 0");
    else if constexpr (a_k_major) WGMMA("0, 1");
    else if constexpr (b_k_major) WGMMA("1, 0");
    else WGMMA("1, 1");
}
