/* Uses the sample library as a C or C++ program would. It prints the first thing that is not as it should be. */
#include <stdio.h>
#include <string.h>

#include "scale.h"

#define EXPECT(fact) if (!(fact)) return puts(#fact), 1

static float x[272] __attribute__((aligned(64))), y[272] __attribute__((aligned(64)));
static int32_t seen[3] __attribute__((aligned(64)));

int main(void) {
    const scale_kernel *kernel;
    scale_problem problem = scale_default_problem();
    EXPECT(problem.rows == 1);
    problem.rows = 3, problem.columns = 64, x[5] = 2;
    EXPECT(scale_run(&problem, x, y, seen, 1.5) == SCALE_OK && y[5] == 3 && seen[0] == 108);
    EXPECT(scale_select(&problem, &kernel) == SCALE_OK && kernel->alignment_bytes == 64);
    EXPECT(!strcmp(kernel->config, "{\"variant\": 8}") && scale_find_kernel(kernel->name) == kernel);

    EXPECT(scale_run(&problem, x + 1, y, seen, 1.5) == SCALE_OK && seen[0] == 102);
    EXPECT(scale_run_kernel(kernel, &problem, x + 1, y, seen, 1.5) == SCALE_MISALIGNED);
    EXPECT(scale_run(&problem, (char *)x + 1, y, seen, 1.5) == SCALE_MISALIGNED);
    problem.order = SCALE_ORDER_F;
    EXPECT(scale_run(&problem, x, y + 1, seen, 1.5) == SCALE_MISALIGNED);
    EXPECT(scale_run_kernel(kernel, &problem, x, y, seen, 1.5) == SCALE_UNSUPPORTED);

    problem.order = SCALE_ORDER_UNSET, problem.dtype = SCALE_DTYPE_F64;
    EXPECT(scale_select(&problem, &kernel) == SCALE_OK && strstr(kernel->traits, "\"out_dtype\": \"f64\""));
    problem.sign = SCALE_SIGN_MINUS;
    EXPECT(scale_select(&problem, &kernel) == SCALE_UNSUPPORTED && !kernel);

    problem = scale_default_problem(), problem.columns = 3;
    EXPECT(scale_run_kernel(scale_kernel_at(1), &problem, x, y, seen, 1) == SCALE_UNSUPPORTED);
    EXPECT(scale_run_kernel(scale_find_kernel("other"), &problem, x, y, seen, 1) == SCALE_UNKNOWN_KERNEL);
    EXPECT(scale_run(&problem, NULL, y, seen, 1) == SCALE_BAD_ARGUMENT);
    EXPECT(scale_run(NULL, x, y, seen, 1) == SCALE_BAD_ARGUMENT);
    problem.rows = 0;
    EXPECT(scale_run(&problem, NULL, NULL, NULL, 1) == SCALE_OK);
    problem.rows = -1;
    EXPECT(scale_run(&problem, x, y, seen, 1) == SCALE_BAD_ARGUMENT);
    problem.rows = INT64_C(1) << 31;
    EXPECT(scale_run(&problem, x, y, seen, 1) == SCALE_UNSUPPORTED);
    EXPECT(scale_kernel_count() == 7 && !scale_kernel_at(7) && !scale_kernel_at(-1));
    EXPECT(strstr(scale_status_message(SCALE_UNSUPPORTED), "unsupported"));
    return 0;
}
