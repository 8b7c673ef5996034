/* The same product `repeats` times, so that true differences are known. `twin` changes nothing. */
#define rows 4
#define vectors 2
#define width 4
#define block_k 128
#include "plain_c.c"

void repeated(float *c, const float *a, const float *b, int64_t m, int64_t n, int64_t k) {
    void (*volatile call)(float *, const float *, const float *, int64_t, int64_t, int64_t) = gemm;
    for (int done = 0; done < repeats; done++) call(c, a, b, m, n, k);
}
