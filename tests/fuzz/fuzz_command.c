/* A pattern, and then a command's words, one on each line. */
#include "../unit/command_properties.h"
#include "base/alloc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    scoped_strv struct strv argv = { 0 };
    scoped_free char *text = xstrndup((const char *)data, size);
    char *rest = text;
    struct command_pattern *pattern = command_pattern_parse(strsep(&rest, "\n"), &err);
    if (!pattern)
        return 0;
    while (rest)
        strv_add(&argv, strsep(&rest, "\n"));
    struct command_alias script = { argv.len > 1 ? argv.items[1] : "", 2 };
    struct command command = { argv.len > 0 ? argv.items[0] : "", &argv, "/", &script, 1 };
    if (!pattern_is_sound(pattern, &command))
        abort();
    command_pattern_free(pattern);
    return 0;
}
