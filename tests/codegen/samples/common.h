#include <stdint.h>

int calls; /* a global that every kernel defines */
