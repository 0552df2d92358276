/* Whatever is imported comes out as clean PEM, which a second import leaves as it is. */
#include <string.h>

#include "base/wire.h"
#include "tls/roots.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor text = { (const char *)data, size };
    scoped_buf struct buf once = { 0 }, twice = { 0 }, keystore = { 0 };
    struct error err;
    if (!roots_to_keystore(text, &keystore))
        abort();
    if (roots_import("input", text, NO_BODY, &once, &err) &&
        (!roots_import("output", buf_view(&once), NO_BODY, &twice, &err) ||
         strcmp(once.data, twice.data) != 0))
        abort();
    return 0;
}
