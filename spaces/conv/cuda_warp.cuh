// The instructions that C++ lacks, and nothing else. A matrix is 8 × 8 halves; lane l holds the two of row
// l / 4 that start at column l % 4 × 2.
#pragma once

#if dtype_bf16
#define HALF "bf16"
#else
#define HALF "f16"
#endif

// Sixteen bytes, or zeros. A warp must wait and meet the others before it reads what they copied.
static __device__ void copy_later(unsigned to, const void *from, bool inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(inside ? 16 : 0)
                 : "memory");
}
static __device__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int latest> __device__ void wait_for_copies_but() {
    asm volatile("cp.async.wait_group %0;" ::"n"(latest) : "memory");
}

// Lane l points to row l % 8 of matrix l / 8.
#define LOAD_MATRICES(shape, operands, ...) \
    asm volatile("ldmatrix.sync.aligned.m8n8." shape ".shared.b16 " operands ";" \
                 : __VA_ARGS__ : "r"(row) : "memory")

template <int count, bool transposed> __device__ uint4 load_matrices(unsigned row) {
    uint4 m = {};
    if constexpr (count == 2 && transposed) LOAD_MATRICES("x2.trans", "{%0, %1}, [%2]", "=r"(m.x), "=r"(m.y));
    else if constexpr (count == 2) LOAD_MATRICES("x2", "{%0, %1}, [%2]", "=r"(m.x), "=r"(m.y));
    else if constexpr (transposed)
        LOAD_MATRICES("x4.trans", "{%0, %1, %2, %3}, [%4]", "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w));
    else LOAD_MATRICES("x4", "{%0, %1, %2, %3}, [%4]", "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w));
    return m;
}

// sums[0, 1] += upper × rightᵀ and sums[2, 3] += lower × rightᵀ.
static __device__ void multiply(float *sums, unsigned upper, unsigned lower, unsigned right) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32." HALF "." HALF ".f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(upper), "r"(lower), "r"(right));
}

// Two of those at once: x and y by `first`, and z and w by `second`.
static __device__ void multiply(float *sums, uint4 left, unsigned first, unsigned second) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(first), "r"(second));
}

static __device__ unsigned rounded_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
