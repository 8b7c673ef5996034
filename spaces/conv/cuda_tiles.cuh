// A block's tiles: where they lie in an image, and how they lie in shared memory.
#pragma once

#include "cuda_count.cuh"
#include "cuda_warp.cuh"

using Half = unsigned short;

// An octet is 8 channels of a pixel: 16 bytes, and a row of a matrix. A block has a warp for each.
constexpr int octets = tile_channels / 8, threads = 32 * octets;
constexpr int tile_height = warp_rows * 16 / tile_width;

// Constants that are added to it fold into the instructions, which those added to a pointer do not.
static __device__ unsigned address(const uint4 *shared) { return unsigned(__cvta_generic_to_shared(shared)); }

// The first of a tile's places. A place is a pixel of the output, or a square of the data gradient's.
struct Corner {
    int image, row, column;
    __device__ Corner(int number, Count down, Count across) {
        column = across.take_digit(number) * tile_width;
        row = down.take_digit(number) * tile_height;
        image = number;
    }
};

// Place (0, 0) lies at (top, left), which may be in the padding.
struct Images {
    Half *values;
    int height, width, channels, top, left;
};

// Neighbouring places are `apart` pixels apart. A row holds its even columns and then its odd ones if that
// is 2, so that the pixels of 8 places are always neighbours. Their octets are swizzled to share no bank.
template <int height, int width, int apart> struct Tile {
    static_assert(width <= 32, "a thread keeps to one column");
    static constexpr int evens = (width + apart - 1) / apart, row_length = width * octets;
    static constexpr int length = height * row_length;  // in octets

    static __device__ int at(int row, int column, int octet) {
        const unsigned slot = unsigned(column) % apart * evens + unsigned(column) / apart;
        return row * row_length + slot * octets + (octet ^ slot * octets / 8 % octets);
    }

    // For each of this thread's octets, `use` gets its index in the tile as a variable and a constant term, its
    // address, and whether that is in the image.
    template <class Use> static __device__ void visit(const Images &images, Corner corner, Use use) {
        constexpr int lines = 32 / width;
        const unsigned own = threadIdx.x / octets;
        const int octet = threadIdx.x % octets, line = own / width, slot = own % width;
        if (line >= lines) return;
        const int column = slot % evens * apart + slot / evens, channel = blockIdx.x * tile_channels + 8 * octet;
        const int y = corner.row * apart + images.top + line, x = corner.column * apart + images.left + column;
        const unsigned rows = unsigned(x) < images.width && channel < images.channels ? images.height : 0;
        const long long pitch = 1ll * images.width * images.channels;
        Half *pixel = images.values + (1ll * corner.image * images.height + y) * pitch;
        pixel += 1ll * x * images.channels + channel;
#pragma unroll
        for (int row = 0; row < height; row += lines, pixel += lines * pitch)
            if (row + lines <= height || row + line < height)
                use(at(line, column, octet), row * row_length, pixel, unsigned(y + row) < rows);
    }

    static __device__ void fetch(uint4 *tile, const Images &images, Corner corner) {
        visit(images, corner, [=](int own, int further, Half *from, bool inside) {
            copy_later(address(tile + own) + 16 * further, from, inside);
        });
    }

    static __device__ void store(const uint4 *tile, const Images &images, Corner corner) {
        visit(images, corner, [=](int own, int further, Half *to, bool inside) {
            const uint4 octet = tile[own + further];
            if (inside) *reinterpret_cast<uint4 *>(to) = octet;
        });
    }
};

static __device__ int lane() { return threadIdx.x % 32; }
static __device__ int warp() { return threadIdx.x / 32; }

// A warp works on two strips of 8 places at once: side by side in a wide tile, or else one above the other.
static __device__ int strip_row(int strip) { return tile_width == 8 ? strip * warp_rows : 0; }
static __device__ int strip_column(int strip) { return tile_width == 8 ? 0 : strip * 8; }

// With one stage a block has one tile. With more it takes every gridDim.y-th, and fetches that many ahead.
template <class Fetch, class Start, class Compute, class Finish>
__device__ void for_each_tile(int tiles, Fetch fetch, Start start, Compute compute, Finish finish) {
    const auto request = [&](int tile, int stage) {
        if (tile < tiles) fetch(tile, stage);
        commit_copies();
    };
#pragma unroll 1
    for (int stage = 0; stage < stages; stage++) request(blockIdx.y + stage * gridDim.y, stage);
    start();
    for (int tile = blockIdx.y, stage = 0; tile < tiles; tile += gridDim.y) {
        wait_for_copies_but<stages - 1>();
        __syncthreads();
        compute(stage);
        __syncthreads();
        if (stages > 1) request(tile + stages * gridDim.y, stage);
        finish(tile);
        if (stages == 1) return;
        stage = stage + 1 < stages ? stage + 1 : 0;
    }
}
