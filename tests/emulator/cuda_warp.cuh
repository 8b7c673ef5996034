// spaces/conv/cuda_warp.cuh for the host, by the PTX manual's fragment layouts.
#pragma once

#include "cuda.h"

namespace emulator {

// A copy spoils its target at once, and arrives only when it is waited for.
struct Copy { uint4 *to, octet; int commits; };
inline struct { std::vector<Copy> pending; int commits; } copies[MOST_THREADS];

}  // namespace emulator

inline void copy_later(unsigned to, const void *from, bool inside) {
    emulator::require(uintptr_t(from) % 16 == 0, "a copy's source is not aligned");
    auto &own = emulator::copies[emulator::self->number];
    uint4 *target = &emulator::in_shared<uint4>(to);
    own.pending.push_back({target, inside ? *static_cast<const uint4 *>(from) : uint4{}, own.commits});
    *target = {~0u, ~0u, ~0u, ~0u};
}
inline void commit_copies() { emulator::copies[emulator::self->number].commits++; }
template <int latest> void wait_for_copies_but() {
    auto &own = emulator::copies[emulator::self->number];
    auto copy = own.pending.begin();
    for (; copy != own.pending.end() && copy->commits < own.commits - latest; copy++) *copy->to = copy->octet;
    own.pending.erase(own.pending.begin(), copy);
}

template <int count, bool transposed> uint4 load_matrices(unsigned row) {
    using namespace emulator;
    uint4 found = {};
    across_warp(row, [&](auto of) {
        for (int matrix = 0; matrix < count; matrix++) {
            unsigned banks = 0;
            for (int line = 0; line < 8; line++) banks |= 1 << of(8 * matrix + line) / 16 % 8;
            require(banks == 255, "a matrix's rows share a bank");
            for (int half = 0; half < 2; half++) {
                const int own = self->lane / 4, other = self->lane % 4 * 2 + half;
                const auto line = (const uint16_t *)&in_shared<uint4>(of(8 * matrix + (transposed ? other : own)));
                (&found.x)[matrix] |= unsigned(line[transposed ? own : other]) << 16 * half;
            }
        }
    });
    return found;
}

inline void multiply(float *sums, unsigned upper, unsigned lower, unsigned right) {
    using namespace emulator;
    struct Floats { float at[3][2]; } own;
    const unsigned pairs[] = {upper, lower, right};
    for (int at = 0; at < 6; at++) own.at[at / 2][at % 2] = widened(pairs[at / 2] >> at % 2 * 16, dtype_bf16);
    across_warp(own, [&](auto of) {
        for (int quad = 0; quad < 4; quad++)
            for (int column = 0; column < 2; column++) {
                const auto &a = of(self->lane / 4 * 4 + quad).at;
                const float *b = of((self->lane % 4 * 2 + column) * 4 + quad).at[2];
                for (int half = 0; half < 2; half++)
                    sums[2 * half + column] += a[half][0] * b[0] + a[half][1] * b[1];
            }
    });
}

inline void multiply(float *sums, uint4 left, unsigned first, unsigned second) {
    multiply(sums, left.x, left.y, first);
    multiply(sums, left.z, left.w, second);
}

inline unsigned rounded_pair(float low, float high) {
    return emulator::narrowed(low, dtype_bf16) | emulator::narrowed(high, dtype_bf16) << 16;
}
