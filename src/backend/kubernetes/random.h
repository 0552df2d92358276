#pragma once

#include <openssl/rand.h>
#include <stdlib.h>

/* Like allocation, it cannot fail. */
static inline void random_fill(void *bytes, size_t len)
{
    if (RAND_bytes(bytes, (int)len) != 1)
        abort();
}
