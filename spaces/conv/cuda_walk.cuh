// A warp's work on a tile in shared memory, for 8 of the channels that are written.
//
// It walks down rows of 16 places, loads each of their terms once, and multiplies it on the tensor cores into
// every row of results that it reaches. The weights stay in registers. The data gradient is the same walk over
// grad_y. With a stride, a place yields stride × stride pixels, each from the taps of its phase. The weight
// gradient multiplies the same rows by those of grad_y, and keeps its sums over all of a block's tiles.
#pragma once

#include "cuda_tiles.cuh"

constexpr bool backward = direction_data_gradient;
constexpr int step = backward ? 1 : stride, phases = backward ? stride : 1;
constexpr int window = (filter_size + phases - 1) / phases;  // the pixels along an axis that a place reads
constexpr int walked_rows = (warp_rows - 1) * step + window;

using Core = Tile<tile_height * phases, tile_width * phases, phases>;

// It is filter_size or more where a phase has no tap.
static __device__ constexpr int tap_of(int phase, int offset) {
    return backward ? phase + phases * (window - 1 - offset) : offset;
}

static __device__ constexpr bool starts_window(int y) { return y >= 0 && y % step == 0 && y / step < warp_rows; }

// A place reads `count` octets of each row of the halo, `per_column` of them for each column of the weights.
// `Terms::at(term, strip)` is where this lane's row of a term's matrix lies, at the top of a strip.
template <class Terms> struct Walk {
    static constexpr int terms = Terms::count, per_column = Terms::per_column;
    static constexpr int pairs = (terms + 1) / 2;  // the tensor cores take two at once

#if !direction_weight_gradient
    using Weights = unsigned[filter_size][filter_size][per_column];

    // Adds a pair of terms to one phase of a place.
    static __device__ void add_pair(float *sums, uint4 pixels, const Weights &weights, int down, int phase, int pair) {
        const int first = 2 * pair, second = first + 1;
        const int first_tap = tap_of(phase, first / per_column), second_tap = tap_of(phase, second / per_column);
        const bool has_first = first_tap < filter_size, has_second = second < terms && second_tap < filter_size;
        const unsigned first_weights = has_first ? weights[down][first_tap][first % per_column] : 0;
        const unsigned second_weights = has_second ? weights[down][second_tap][second % per_column] : 0;
        if (has_first && has_second) multiply(sums, pixels, first_weights, second_weights);
        else if (has_first) multiply(sums, pixels.x, pixels.y, first_weights);
        else if (has_second) multiply(sums, pixels.z, pixels.w, second_weights);
    }

    // The sums of one row of places.
    using Sums = float[phases * phases][4];

    static __device__ void stage_row(uint4 *core, const Sums &sums, int place) {
#pragma unroll
        for (int part = 0; part < 2 * phases * phases; part++) {
            const int strip = part % 2, phase = part / 2;
            const int column = (strip_column(strip) + lane() / 4) * phases + phase % phases;
            uint4 *top = core + Core::at(strip_row(strip) * phases, column, warp());
            unsigned *octet = &top[(place * phases + phase / phases) * Core::row_length].x;
            octet[lane() % 4] = rounded_pair(sums[phase][2 * strip], sums[phase][2 * strip + 1]);
        }
    }

    static __device__ void convolve_tile(const uint4 *halo, uint4 *core, const Weights &weights) {
        // The assembler moves no load past a store. Prompt stores would stall it, and with none it would spill.
        constexpr int lag = terms * phases > 6 ? 1 : 2;
        Sums sums[warp_rows] = {};
#pragma unroll
        for (int y = 0; y < walked_rows + lag; y++) {
#pragma unroll
            for (int pair = 0; pair < pairs; pair++) {
                if (y >= walked_rows) continue;
                const int term = min(2 * pair + lane() / 16, terms - 1);
                const unsigned row = address(halo + Terms::at(term, lane() / 8 % 2)) + 16 * y * Terms::row_length;
                const bool both = 2 * pair + 1 < terms;
                const uint4 pixels = both ? load_matrices<4, false>(row) : load_matrices<2, false>(row);
#pragma unroll
                for (int at = 0; at < window * phases * phases; at++) {
                    const int offset = at % window, phase = at / window, down = tap_of(phase / phases, offset);
                    if (starts_window(y - offset) && down < filter_size)
                        add_pair(sums[(y - offset) / step][phase], pixels, weights, down, phase % phases, pair);
                }
            }
            const int top = y - lag - (window - 1);
            if (starts_window(top)) stage_row(core, sums[top / step], top / step);
        }
    }
#else
    // For each row of the filter and pair of terms: the terms' 16 channels × the warp's 8.
    using Sums = float[filter_size][pairs][4];

    static __device__ void correlate_tile(const uint4 *halo, const uint4 *core, Sums &sums) {
        const int strip = lane() / 8 % 2;
        const unsigned top = address(core + Core::at(strip_row(strip), strip_column(strip) + lane() % 8, warp()));
        uint4 gradients[warp_rows];
#pragma unroll
        for (int y = 0; y < walked_rows; y++) {
            if (starts_window(y))
                gradients[y / step] = load_matrices<2, true>(top + 16 * (y / step) * Core::row_length);
#pragma unroll
            for (int pair = 0; pair < pairs; pair++) {
                const int term = min(2 * pair + lane() / 8 % 2, terms - 1);
                const unsigned row = address(halo + Terms::at(term, lane() / 16)) + 16 * y * Terms::row_length;
                const uint4 pixels = load_matrices<4, true>(row);
#pragma unroll
                for (int down = 0; down < filter_size; down++) {
                    const int place = (y - down) / step;
                    if (starts_window(y - down))
                        multiply(sums[down][pair], pixels, gradients[place].x, gradients[place].y);
                }
            }
        }
    }
#endif
};
