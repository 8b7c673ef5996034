/* A plain row-major fp32 GEMM: a tile of rows x vectors of C in registers, over blocks of k. */
#include <stdint.h>

typedef float vector __attribute__((vector_size(4 * width), aligned(4)));

void gemm(float *c, const float *a, const float *b, int64_t m, int64_t n, int64_t k) {
    for (int64_t start = 0; start < k || start == 0; start += block_k)
        for (int64_t j = 0; j < n; j += vectors * width)
            for (int64_t i = 0; i < m; i += rows) {
                vector sums[rows][vectors] = {0};
                for (int64_t step = start; step < k && step < start + block_k; step++)
                    for (int r = 0; r < rows; r++)
                        for (int v = 0; v < vectors; v++)
                            sums[r][v] += a[(i + r) * k + step] * *(const vector *)(b + step * n + j + v * width);
                for (int r = 0; r < rows; r++)
                    for (int v = 0; v < vectors; v++) {
                        vector *out = (vector *)(c + (i + r) * n + j + v * width);
                        *out = start ? *out + sums[r][v] : sums[r][v];
                    }
            }
}
