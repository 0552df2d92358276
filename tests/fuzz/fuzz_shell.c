/* Quoting the words that were read, and reading that, gives the same words. */
#include "base/alloc.h"
#include "base/text.h"
#include "proxy/approval/shell.h"

static void add_quoted(struct buf *out, const json_t *argv)
{
    for (size_t i = 0; i < json_array_size(argv); i++) {
        buf_add_text(out, " '");
        for (const char *at = json_string_value(json_array_get(argv, i)); *at; at++)
            *at == '\'' ? buf_add_text(out, "'\\''") : buf_add(out, at, 1);
        buf_add_text(out, "'");
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_free char *line = xstrndup(size ? (const char *)data : "", size);
    if (!text_is_utf8(line, strlen(line)))
        return 0;
    scoped_json json_t *commands = shell_commands(line);
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *argv = json_object_get(json_array_get(commands, i), "argv");
        scoped_buf struct buf quoted = { 0 };
        add_quoted(&quoted, argv);
        scoped_json json_t *again = shell_commands(quoted.data);
        scoped_json json_t *wanted = json_pack("[{s:O, s:b}]", "argv", argv, "exact", true);
        if (!json_equal(again, wanted))
            abort();
    }
    return 0;
}
