/* Leaves in `seen` which variant ran, how its arrays were aligned, and whether it was built for AVX2. */
#include "../common.h"
#include <mark.h>

#if dtype_f32
typedef float element;
#else
typedef double element;
#endif
#if out_dtype_f32
typedef float result;
#else
typedef double result;
#endif

void scale(const element *x, element alpha, result *y, int32_t *seen, int32_t rows, int64_t columns) {
    calls++;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            const element value = alpha * x[order_c ? i * columns + j : j * rows + i];
            y[i * columns + j] = SUM(sign_plus ? value : -value, y[i * columns + j]);
        }
    if (!rows) return;
    seen[0] = mark();
    seen[1] = ((uintptr_t)x | (uintptr_t)y) % 64;
#ifdef __AVX2__
    seen[2] = 1;
#else
    seen[2] = 0;
#endif
}
