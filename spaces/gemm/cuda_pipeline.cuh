// A block's work on a matrix product. Whoever includes this names its operands, A and B, and fetches them.
//
// The first warpgroup fills a ring of stages, and the others multiply from it: together on one tile, or with
// `ping_pong` each on its own, in turns, so that one stores while the other multiplies. The blocks of a
// cluster work on neighbouring tiles, and fetch once what they share. Where the last wave of tiles would leave
// most of the GPU idle, each of them is cut along k into parts. No block ever waits for another cluster.
#pragma once
#include "cuda_sums.cuh"

constexpr int CLUSTER = cluster_m * cluster_n, STAGE_BYTES = A::BYTES + B::BYTES;
constexpr int TEAM = ping_pong ? 1 : consumers, TEAM_WARPS = 4 * TEAM;  // those that share a tile
constexpr int SQUARES = tile_m / 64 / TEAM;
constexpr bool MOVES_REGISTERS = consumers > 1 && Sums<SQUARES>::COUNT > 64;
constexpr int BAND = (2047 + tile_m * cluster_m) / (tile_m * cluster_m);  // these rows of A stay in L2

struct Shared {
    unsigned start;
    INLINE unsigned stage(int which) const { return start + which * STAGE_BYTES; }
    INLINE unsigned staging(int warp) const { return stage(stages) + warp * STAGING_BYTES; }
    INLINE unsigned full(int which) const { return staging(4 * consumers) + 8 * which; }
    INLINE unsigned empty(int which) const { return full(stages + which); }
    INLINE unsigned turn(int which) const { return full(2 * stages + which); }
};

struct Ring {
    unsigned stage = 0, parity = 0;
    INLINE void advance() {
        if (++stage == stages) stage = 0, parity ^= 1;
    }
    INLINE void skip(unsigned steps) { parity ^= (stage + steps) / stages % 2, stage = (stage + steps) % stages; }
};

// A block's place in its cluster, and the masks of the ranks that share its part of A, and of B.
struct Place {
    int rank = blockIdx.x % CLUSTER, down = rank % cluster_m, across = rank / cluster_m;
    int same_row = ((1 << CLUSTER) - 1) / ((1 << cluster_m) - 1) << down;
    int same_column = ((1 << cluster_m) - 1) << across * cluster_m;
};

// A block's tile, and its steps along k. `cut` numbers the tiles that are in parts, and is else negative.
struct Job { int row, column, first, last, cut, part; };

// Here a tile is a cluster's. The first `whole` jobs are tiles, and the rest are parts of the other `cuts`.
struct Schedule {
    unsigned tiles_m, tiles_n, whole, cuts, parts, steps;

    INLINE unsigned jobs() const { return whole + cuts * parts; }

    INLINE Job job(unsigned number) const {
        Job job = {0, 0, 0, int(steps), -1, 0};
        if (split_k > 1 && number >= whole) {
            job.cut = (number - whole) % cuts, job.part = (number - whole) / cuts;
            job.first = steps * job.part / parts, job.last = steps * (job.part + 1) / parts;
            number = whole + job.cut;
        }
        const unsigned top = tiles_m <= BAND ? 0 : number / (BAND * tiles_n) * BAND, within = number - top * tiles_n;
        const unsigned height = min(tiles_m - top, unsigned(BAND));
        job.row = ((top + within % height) * cluster_m + Place().down) * tile_m;
        job.column = (within / height * cluster_n + Place().across) * tile_n;
        return job;
    }
};

#define FOR_EACH_JOB(number) \
    for (unsigned number = blockIdx.x / CLUSTER; number < schedule.jobs(); number += gridDim.x / CLUSTER)

// `begin` gets a job, and gives a function for its steps. That gets a place along k, and the address and
// barrier of a stage that every block of the cluster has let go of.
template <class Begin> INLINE void produce(Shared shared, const Schedule &schedule, Begin begin) {
    Ring ring;
    FOR_EACH_JOB(number) {
        const Job job = schedule.job(number);
        auto fill = begin(job);
#pragma unroll 1
        for (int step = job.first; step < job.last; step++, ring.advance()) {
            barrier_wait(shared.empty(ring.stage), ring.parity ^ 1);
            fill(step * tile_k, shared.stage(ring.stage), shared.full(ring.stage));
        }
    }
    // A block must outlast the other blocks' arrivals at its barriers.
#pragma unroll 1
    for (int left = CLUSTER > 1 ? stages : 0; left; left--, ring.advance())
        barrier_wait(shared.empty(ring.stage), ring.parity ^ 1);
}

// One step's products run on while the next are issued. `issued` is called once the last have been.
template <class Issued>
INLINE void consume(Shared shared, Ring &ring, Sums<SQUARES> &sums, int steps, int square, int lane, Issued issued) {
    const auto let_go = [&](unsigned stage) {
        if (lane < CLUSTER) CLUSTER > 1 ? barrier_arrive_at(shared.empty(stage), lane) : barrier_arrive(shared.empty(stage));
    };
    unsigned before = 0;
#pragma unroll 1
    for (int step = 0; step < steps; step++, before = ring.stage, ring.advance()) {
        const unsigned a = shared.stage(ring.stage) + square * SQUARE_BYTES, b = shared.stage(ring.stage) + A::BYTES;
        barrier_wait(shared.full(ring.stage), ring.parity);
        begin_products();
#pragma unroll
        for (int slab = 0; slab < tile_k / 16; slab++)
#pragma unroll
            for (int x = 0; x < SQUARES * tile_n; x += PRODUCT_WIDTH)
                multiply<A::K_MAJOR, B::K_MAJOR>(
                    sums.own + x / 2, A::descriptor(a, x / tile_n * 64, slab), B::descriptor(b, x % tile_n, slab), step || slab);
        commit_products();
        wait_for_products<1>();
        if (step) let_go(before);
    }
    issued();
    wait_for_products<0>();
    let_go(before);
#pragma unroll
    for (int at = 0; at < sums.COUNT; at++) pin(sums.own[at]);
}

// Where the tiles go, and the parts of those that are cut.
struct Output {
    const CUtensorMap &map;
    Result *c;
    int m, n;
    float4 *partials;
    unsigned *arrivals;
};

// Each warp of the first warpgroup runs `fetch`, which gets the shared memory and the warp's number.
// With `leaves_parts`, c is a matrix for each part, and another launch must add them up.
template <bool leaves_parts, class Fetch> INLINE void multiply_tiles(const Schedule &schedule, const Output &out, Fetch fetch) {
    extern __shared__ __align__(1024) char memory[];
    const Shared shared = {unsigned(__cvta_generic_to_shared(memory))};
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const bool sends = staged && out.n % 8 == 0;

    if (warp == 1 && elected()) {
#pragma unroll
        for (int stage = 0; stage < stages; stage++)
            barrier_set_up(shared.full(stage), producers), barrier_set_up(shared.empty(stage), TEAM_WARPS * CLUSTER);
        if (ping_pong) barrier_set_up(shared.turn(0), 4), barrier_set_up(shared.turn(1), 4);
        publish_shared();
    }
    if (CLUSTER > 1) sync_cluster();
    __syncthreads();

    if (warp < 4) {
        if (MOVES_REGISTERS) give_up_registers<consumers == 2 ? 40 : 32>();
        fetch(shared, warp);
    } else {
        if (MOVES_REGISTERS) take_registers<consumers == 2 ? 232 : 160>();
        if (sends && warp == 4 && elected()) prefetch_map(out.map);
        const int group = warp / 4 - 1, teammate = (warp - 4) % TEAM_WARPS, square = teammate / 4 * SQUARES;
        Ring ring;
        int box = 0, done = -1;
        FOR_EACH_JOB(number) {
            const Job job = schedule.job(number);
            if (ping_pong && ++done % 2 != group) {
                ring.skip(job.last - job.first);
                continue;
            }
            if (ping_pong && done) barrier_wait(shared.turn(group), (done - 1) / 2 % 2);
            Sums<SQUARES> sums;
            consume(shared, ring, sums, job.last - job.first, square, lane, [&] {
                if (ping_pong && lane == 0) barrier_arrive(shared.turn(1 - group));
            });
            const int row = job.row + square * 64 + warp % 4 * 16;
            if (row >= out.m || job.column >= out.n) continue;
            if (!leaves_parts && job.cut >= 0) {
                const int slot = (job.cut * CLUSTER + Place().rank) * TEAM_WARPS + teammate;
                const int apart = schedule.cuts * CLUSTER * TEAM_WARPS;
                float4 *first_slot = out.partials + slot * (8 * sums.COUNT);
                if (!sums.combine(first_slot, apart, out.arrivals + slot, job.part, schedule.parts, lane)) continue;
            }
            Result *c = out.c + (leaves_parts ? int64_t(job.part) * out.m * out.n : 0);
            if (__builtin_expect(sends, staged > 0)) sums.send(out.map, row, job.column, shared.staging(warp - 4), box, lane);
            else if (__builtin_expect(out.n % 2 == 0, 1)) sums.store<true>(c, out.m, out.n, row, job.column, lane);
            else sums.store<false>(c, out.m, out.n, row, job.column, lane);
        }
        if (sends && elected()) wait_for_sent<0>();
    }
}
