/* Vectors, strided views of matrices, and copies between row- and column-major order. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Vectors wider than the CPU's are passed only to inlined functions, where no calling convention applies. */
#pragma GCC diagnostic ignored "-Wpsabi"

/* Register tiles are arrays, which stay in registers only once their loops are fully unrolled. */
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline, noclone))
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(GCC unroll times)
#define EACH(index, count) UNROLL(16) for (int index = 0; index < (count); index++)

/* Aligned as a float is, so that any element's address may be read as a vector. */
typedef float vector __attribute__((vector_size(4 * vector_width), aligned(4), may_alias));
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t quad_order __attribute__((vector_size(16)));

enum { LINE_BYTES = 64, LINE_FLOATS = 16 };

/* One of the two strides is 1. */
struct matrix {
    float *data;
    int64_t row_stride, column_stride;
};

struct product {
    struct matrix a, b, c;
    int64_t m, n, k;
};

INLINE int64_t smaller(int64_t x, int64_t y) { return x < y ? x : y; }
INLINE int64_t larger(int64_t x, int64_t y) { return x > y ? x : y; }
INLINE int64_t divide_up(int64_t x, int64_t y) { return (x + y - 1) / y; }
INLINE int64_t round_up(int64_t x, int64_t y) { return divide_up(x, y) * y; }

/* The size that cuts `total` into equal blocks of about `limit` at most, leaving no sliver. */
INLINE int64_t even_block(int64_t total, int64_t limit, int64_t multiple) {
    return round_up(divide_up(total, divide_up(total, limit)), multiple);
}

/* Rows an odd number of cache lines apart never compete for a cache set. */
INLINE int64_t padded_stride(int64_t columns) {
    return (divide_up(columns, LINE_FLOATS) | 1) * LINE_FLOATS;
}

/* The address is an integer because it may lie past the array, where a prefetch is harmless. */
INLINE void prefetch(const float *base, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset * sizeof(float)));
}

INLINE vector load(const float *address) { return *(const vector *)address; }
INLINE void store(float *address, vector value) { *(vector *)address = value; }
INLINE void clear(float *address, int64_t floats) { __builtin_memset(address, 0, floats * sizeof(float)); }
INLINE vector broadcast(float value) { return value - (vector){0}; }

INLINE vector multiply_add(vector sum, vector x, vector y) {
#if defined(__AVX512F__) && vector_width == 16 || defined(__FMA__) && vector_width <= 8
    /* With nearly every register in use, gcc's own choice among the three x86 forms moves and spills sums.
     * Volatile keeps the order, so that one value of A is live at a time. */
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));
    return sum;
#else
    return sum + x * y;
#endif
}

/* Hides where an address came from, or gcc keeps one for each unrolled step and runs out of registers. */
INLINE const float *opaque(const float *address) {
    __asm__("" : "+r"(address));
    return address;
}

INLINE float *element(struct matrix x, int64_t row, int64_t column) {
    return x.data + row * x.row_stride + column * x.column_stride;
}

INLINE struct matrix corner(struct matrix x, int64_t row, int64_t column) {
    return (struct matrix){element(x, row, column), x.row_stride, x.column_stride};
}

INLINE struct matrix transposed(struct matrix x) {
    return (struct matrix){x.data, x.column_stride, x.row_stride};
}

/* The transpose of A B is the product of the transposes in the other order. */
INLINE struct product swapped(struct product p) {
    return (struct product){transposed(p.b), transposed(p.a), transposed(p.c), p.n, p.m, p.k};
}

/* The product that gives a rectangle of C, cut off at its edges. */
INLINE struct product part_of(const struct product *p, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    return (struct product){corner(p->a, row, 0), corner(p->b, 0, column), corner(p->c, row, column),
                            smaller(rows, p->m - row), smaller(columns, p->n - column), p->k};
}

/* Scratch memory that starts on a cache line. `allocation` is what to free, or null on failure. */
struct scratch {
    void *allocation;
    float *data;
};

INLINE struct scratch allocate(int64_t floats) {
    void *allocation = malloc(floats * sizeof(float) + LINE_BYTES);
    return (struct scratch){allocation, (float *)(((uintptr_t)allocation + LINE_BYTES) & -LINE_BYTES)};
}

INLINE void transpose_quads(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
    quad rows[4], pairs[4];
    EACH(i, 4) rows[i] = *(const quad *)(from + i * from_stride);
    EACH(i, 2) {
        pairs[i] = __builtin_shuffle(rows[2 * i], rows[2 * i + 1], (quad_order){0, 4, 1, 5});
        pairs[i + 2] = __builtin_shuffle(rows[2 * i], rows[2 * i + 1], (quad_order){2, 6, 3, 7});
    }
    EACH(i, 2) {
        quad upper = pairs[2 * i], lower = pairs[2 * i + 1];
        *(quad *)(to + 2 * i * to_stride) = __builtin_shuffle(upper, lower, (quad_order){0, 1, 4, 5});
        *(quad *)(to + (2 * i + 1) * to_stride) = __builtin_shuffle(upper, lower, (quad_order){2, 3, 6, 7});
    }
}

/* `rows` and `columns` are those of `from`. */
OUTLINE void transpose_rows(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                            int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i += 4) {
        int64_t height = smaller(4, rows - i), j = 0;
        for (; height == 4 && j + 4 <= columns; j += 4) {
            prefetch(from, (i + 4 + j / 4 % 4) * from_stride + j);
            transpose_quads(to + j * to_stride + i, to_stride, from + i * from_stride + j, from_stride);
        }
        for (; j < columns; j++)
            for (int64_t row = i; row < i + height; row++) to[j * to_stride + row] = from[row * from_stride + j];
    }
}

OUTLINE void copy_rows(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                       int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++, to += to_stride, from += from_stride) {
        int64_t j = 0;
        for (; j + vector_width <= columns; j += vector_width) store(to + j, load(from + j));
        for (; j < columns; j++) to[j] = from[j];
    }
}

OUTLINE void copy_matrix(struct matrix to, struct matrix from, int64_t rows, int64_t columns) {
    if (from.column_stride != 1)
        transpose_rows(to.data, to.row_stride, from.data, from.column_stride, columns, rows);
    else if (to.column_stride != 1)
        transpose_rows(to.data, to.column_stride, from.data, from.row_stride, rows, columns);
    else
        copy_rows(to.data, to.row_stride, from.data, from.row_stride, rows, columns);
}
