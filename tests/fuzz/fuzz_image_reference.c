/* A normal form is its own normal form in any directory, and is never taken for an option. */
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"
#include "image/reference.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    scoped_free char *text = xstrndup((const char *)data, size);
    scoped_reference struct image_reference ref = { 0 }, again = { 0 };
    if (!image_reference_parse(text, "/project", "/home/ada", &ref, &err))
        return 0;
    if (!image_reference_parse(ref.text, "/", "/", &again, &err) || again.source != ref.source ||
        strcmp(again.text, ref.text) != 0 || strcmp(again.tag ?: "", ref.tag ?: "") != 0 ||
        ref.text[0] == '-')
        abort();
    return 0;
}
