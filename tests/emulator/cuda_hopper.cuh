// spaces/gemm/cuda_hopper.cuh for the host. What is asynchronous happens as late as it may.
#pragma once
#include <deque>

#include "cuda.h"

#define INLINE inline

namespace emulator {

// It has a phase of one bit, as on the GPU, so that a waiter who falls two phases behind is lost.
struct alignas(8) MemoryBarrier {
    int bytes : 31;
    unsigned parity : 1;
    int16_t count, pending;
};

inline void update_barrier(unsigned address, Block *block, int arrivals, int bytes) {
    require(block->alive, "it signals a block that has ended");
    auto &barrier = in_shared<MemoryBarrier>(address, block);
    require(barrier.count > 0 && barrier.pending >= arrivals, "a barrier is not set up, or has too many arrivals");
    barrier.pending -= arrivals, barrier.bytes += bytes, moved = true;
    if (!barrier.pending && !barrier.bytes) barrier.pending = barrier.count, barrier.parity ^= 1;
}

inline unsigned swizzle(unsigned address, int bytes) { return address ^ (address / 128 % (bytes / 16) * 16); }

// The array's line for each of a box's.
using Lines = std::vector<int64_t>;

inline Lines lines_from(const CUtensorMap &map, int outer) {
    Lines lines;
    while (lines.size() < map.box[1]) lines.push_back(outer++);
    return lines;
}

// `copy` gets each element of a box in shared memory, and in the array or null.
template <class Copy> void for_box(const CUtensorMap &map, int inner, Lines lines, unsigned start, Block *block, Copy copy) {
    require(map.base && map.element_bytes == 2 && start % (8 * map.swizzle_bytes) == 0, "a bad box");
    for (int y = 0; y < map.box[1]; y++)
        for (int x = 0; x < map.box[0]; x++) {
            const bool inside = inner + x < map.extents[0] && lines[y] < map.extents[1];
            copy(in_shared<uint16_t>(swizzle(start + 2 * (y * map.box[0] + x), map.swizzle_bytes), block),
                 inside ? (uint16_t *)(map.base + lines[y] * map.stride_bytes) + inner + x : nullptr);
        }
}

inline void fetch(const CUtensorMap &map, int inner, Lines lines, unsigned to, unsigned barrier, int ranks) {
    for (Block &block : blocks)
        if (ranks >> block.rank & 1)
            in_flight.push_back([=, block = &block] {
                for_box(map, inner, lines, to, block, [](uint16_t &into, uint16_t *from) { into = from ? *from : 0; });
                update_barrier(barrier, block, 0, -2 * map.box[0] * map.box[1]);
            });
}

// A thread's committed groups of work, and last the open one.
struct Groups {
    std::deque<std::vector<std::function<void()>>> groups{1};
    void add(std::function<void()> work) { groups.back().push_back(work); }
    void commit() { groups.emplace_back(); }
    void finish(size_t but) {
        wait_until([] { return true; });
        for (; groups.size() > but + 1; groups.pop_front())
            for (auto &work : groups.front()) work();
    }
};
inline Groups sent[MOST_THREADS], products[MOST_THREADS];

// By the canonical layouts of the PTX manual, for the 128-byte swizzle.
inline float operand(uint64_t descriptor, bool k_major, int row, int k) {
    const auto field = [&](int from) { return unsigned(descriptor >> from & 0x3FFF) * 16; };
    require(descriptor >> 46 == 1 << 16, "a descriptor is not for the 128-byte swizzle");
    const unsigned offset = k_major ? row / 8 * field(32) + row % 8 * 128 + 2 * k
                                    : row / 64 * field(16) + k / 8 * field(32) + k % 8 * 128 + row % 64 * 2;
    return widened(in_shared<uint16_t>(swizzle(field(0) + offset, 128)), dtype_bf16);
}

}  // namespace emulator

INLINE bool elected() { return __syncwarp(), emulator::self->lane == 5; }
template <int count> INLINE void give_up_registers() {}
template <int count> INLINE void take_registers() {}
INLINE void sync_first_warpgroup() { emulator::meet(emulator::self->block->barriers[1], [] { return 128; }); }
INLINE void sync_cluster() {
    emulator::meet(emulator::blocks[0].barriers[15], [] { return int(emulator::blocks.size() * blockDim.x); });
}
INLINE void publish_shared() {}
INLINE void prefetch_map(const CUtensorMap &map) { emulator::require(map.base, "it prefetches an empty map"); }
template <bool evict_first> INLINE uint64_t cache_policy() { return 0; }

INLINE void barrier_set_up(unsigned barrier, int16_t count) {
    emulator::in_shared<emulator::MemoryBarrier>(barrier) = {0, 0, count, count};
}
INLINE void barrier_arrive_expecting(unsigned barrier, unsigned bytes) {
    emulator::update_barrier(barrier, emulator::self->block, 1, bytes);
}
INLINE void barrier_arrive(unsigned barrier) { barrier_arrive_expecting(barrier, 0); }
INLINE void barrier_arrive_at(unsigned barrier, unsigned rank) {
    emulator::update_barrier(barrier, &emulator::blocks.at(rank), 1, 0);
}
INLINE void barrier_wait(unsigned barrier, unsigned parity) {
    emulator::wait_until([=] { return emulator::in_shared<emulator::MemoryBarrier>(barrier).parity != parity; });
}

template <bool multicast>
INLINE void fetch_box(const CUtensorMap &map, int inner, int outer, unsigned to, unsigned barrier, uint16_t ranks, uint64_t) {
    using namespace emulator;
    fetch(map, inner, lines_from(map, outer), to, barrier, multicast ? ranks : 1 << self->block->rank);
}

struct Pixel { int column, row, plane, image; };
struct Shift { uint16_t column, row, plane; };

template <bool multicast>
INLINE void fetch_pixels(
    const CUtensorMap &map, int channel, Pixel first, Shift shift, unsigned to, unsigned barrier, uint16_t ranks, uint64_t) {
    using namespace emulator;
    int *const at = &first.column;
    Lines lines;
    while (lines.size() < map.box[1]) {
        int64_t line = first.image;
        bool inside = true, carry = true;
        for (int axis = 2; axis >= 0; axis--) {
            const int moved = at[axis] + (&shift.column)[axis], end = map.pixels[axis] + map.upper[axis];
            require(at[axis] >= map.lower[axis] && at[axis] < end && moved - at[axis] < 32, "a bad pixel or shift");
            line = line * map.pixels[axis] + moved, inside &= moved >= 0 && moved < map.pixels[axis];
        }
        lines.push_back(inside ? line : map.extents[1]);
        for (int axis = 0; axis < 3 && carry; axis++)
            if ((carry = (at[axis] += map.steps[axis]) >= map.pixels[axis] + map.upper[axis])) at[axis] = map.lower[axis];
        first.image += carry;
    }
    fetch(map, channel, lines, to, barrier, multicast ? ranks : 1 << self->block->rank);
}

INLINE void send_box(const CUtensorMap &map, int inner, int outer, unsigned from) {
    using namespace emulator;
    sent[self->number].add([=] {
        for_box(map, inner, lines_from(map, outer), from, self->block, [](uint16_t value, uint16_t *to) { to && (*to = value); });
    });
    sent[self->number].commit();
}
template <int latest> INLINE void wait_for_sent() { emulator::sent[emulator::self->number].finish(latest); }

INLINE void store_shared(unsigned to, uint4 words) { emulator::in_shared<uint4>(to) = words; }
INLINE void store_matrices(unsigned to, uint4 pairs) {
    using namespace emulator;
    across_warp(to, [&](auto address) {
        for (int matrix = 0; matrix < 4; matrix++)
            (&in_shared<uint4>(address(8 * matrix + self->lane / 4)).x)[self->lane % 4] = (&pairs.x)[matrix];
    });
}
INLINE unsigned rounded_pair(float low, float high) {
    return emulator::narrowed(low, dtype_bf16) | emulator::narrowed(high, dtype_bf16) << 16;
}

INLINE void begin_products() { __syncwarp(); }
INLINE void commit_products() { emulator::products[emulator::self->number].commit(); }
template <int latest> INLINE void wait_for_products() {
    emulator::products[emulator::self->number].finish(latest);
    __syncwarp();
}
INLINE void pin(float &) {}

template <bool a_k_major, bool b_k_major>
INLINE void multiply(float *sums, uint64_t a, uint64_t b, unsigned add) {
    using namespace emulator;
    products[self->number].add([=] {
        const int row = threadIdx.x / 32 % 4 * 16 + self->lane / 4;
        if (!add) memset(sums, 0, 2 * PRODUCT_WIDTH);
        for (int k = 0; k < 16; k++) {
            const float upper = operand(a, a_k_major, row, k), lower = operand(a, a_k_major, row + 8, k);
            for (int at = 0; at < PRODUCT_WIDTH / 4; at++) {
                const float right = operand(b, b_k_major, at / 2 * 8 + self->lane % 4 * 2 + at % 2, k);
                sums[at / 2 * 4 + at % 2] += upper * right, sums[at / 2 * 4 + at % 2 + 2] += lower * right;
            }
        }
    });
}
