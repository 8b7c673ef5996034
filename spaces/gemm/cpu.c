/* C = A B in fp32, with GCC vector extensions.
 *
 * Threads take rectangles of C and share nothing. Each cuts its work into block_m x block_k of A
 * and block_k x block_n of B. The block of B is packed, and rows of A sweep across it with a
 * tile_m x (tile_vectors * vector_width) tile of C in registers.
 * A product with few rows or few columns reads its large operand once, in place (cpu_thin.h).
 */
#ifndef PD
#define PD 0
#endif
#ifndef PR
#define PR 0
#endif
#ifndef SV
#define SV 2
#endif
#ifndef SU
#define SU 1
#endif
#ifndef SP
#define SP 0
#endif
#ifndef SBN
#define SBN 4096
#endif
#ifndef BD
#define BD 2
#endif
#ifndef PB
#define PB 1
#endif
#ifndef PA
#define PA 1
#endif
#ifndef PC
#define PC 1
#endif
#include "cpu_matrix.h"

#include "cpu_blocked.h"
#include "cpu_thin.h"

/* Needs no scratch memory, so it also serves when an allocation fails. */
OUTLINE void multiply_plainly(const struct product *p) {
    for (int64_t i = 0; i < p->m; i++)
        for (int64_t j = 0; j < p->n; j++) {
            float sum = 0;
            for (int64_t step = 0; step < p->k; step++) sum += *element(p->a, i, step) * *element(p->b, step, j);
            *element(p->c, i, j) = sum;
        }
}

OUTLINE void multiply(const struct product *whole) {
    struct product p = whole->n <= THIN_M && whole->n < whole->m ? swapped(*whole) : *whole;
    bool done;
    if (p.m <= THIN_M && p.b.column_stride == 1 && p.n >= STREAM_N) done = multiply_streaming(&p);
    else if (p.m <= THIN_M && p.b.row_stride == 1) done = multiply_dots(&p);
    else {
        p = whole->b.column_stride != 1 && whole->m <= swap_m && whole->m < whole->n ? swapped(*whole) : *whole;
        done = multiply_blocked(&p);
    }
    if (!done) multiply_plainly(whole);
}

#if DSE_THREADS > 1
/* Waking a thread costs about as much as this many multiply-adds. */
enum { THREAD_WORK = 1 << 18 };

static int64_t count_row_parts(const struct product *p, int64_t parts) {
    int64_t best = 1, best_cost = INT64_MAX;
    for (int64_t row_parts = 1; row_parts <= parts; row_parts++) {
        if (parts % row_parts) continue;
        int64_t rows = larger(divide_up(p->m, row_parts), THIN_M), columns = round_up(divide_up(p->n, parts / row_parts), TILE_N);
        int64_t cost = rows * columns + rows * (split_rows ? 32 : 2) + columns * (split_rows ? 2 : 32);
        if (cost < best_cost) best = row_parts, best_cost = cost;
    }
    return best;
}

static void multiply_in_parts(const struct product *p, int64_t parts) {
    const int64_t row_parts = count_row_parts(p, parts), column_parts = parts / row_parts;
    const int64_t height = divide_up(p->m, row_parts), width = round_up(divide_up(p->n, column_parts), TILE_N);
#pragma omp parallel for num_threads(DSE_THREADS) schedule(static, 1)
    for (int64_t part = 0; part < parts; part++) {
        int64_t i = part / column_parts * height, j = part % column_parts * width;
        if (i < p->m && j < p->n)
            multiply(&(struct product){corner(p->a, i, 0), corner(p->b, 0, j), corner(p->c, i, j),
                                       smaller(height, p->m - i), smaller(width, p->n - j), p->k});
    }
}
#endif

void gemm(const float *a, const float *b, float *c, int64_t m, int64_t n, int64_t k) {
    if (m <= 0 || n <= 0) return;
    if (k <= 0) {
        __builtin_memset(c, 0, m * n * sizeof(float));
        return;
    }
    struct product p = {
        .a = layout_rrr || layout_rcr ? (struct matrix){(float *)a, k, 1} : (struct matrix){(float *)a, 1, m},
        .b = layout_rrr || layout_crr ? (struct matrix){(float *)b, n, 1} : (struct matrix){(float *)b, 1, k},
        .c = {c, n, 1}, .m = m, .n = n, .k = k,
    };
#if DSE_THREADS > 1
    double parts = (double)larger(m, 4) * larger(n, 4) * k / THREAD_WORK;
    if (parts >= 2) {
        multiply_in_parts(&p, parts < DSE_THREADS ? (int64_t)parts : DSE_THREADS);
        return;
    }
#endif
    multiply(&p);
}
