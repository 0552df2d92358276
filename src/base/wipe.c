#include "base/wipe.h"

#include <jansson.h>
#include <malloc.h>
#include <string.h>

static bool wiping;

static void wipe_and_free(void *block)
{
    if (block)
        explicit_bzero(block, malloc_usable_size(block));
    free(block);
}

void wipe_string(char **text)
{
    wipe_and_free(*text);
}

/* Either function can free what was allocated under the other. */
bool wipe_json_begin(bool wanted)
{
    if (!wanted || wiping)
        return false;
    json_set_alloc_funcs(malloc, wipe_and_free);
    return wiping = true;
}

void wipe_json_end(const bool *began)
{
    if (*began) {
        json_set_alloc_funcs(malloc, free);
        wiping = false;
    }
}
