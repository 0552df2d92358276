/* An export gives the same report in whatever pieces it comes, and none passes under a key that
 * nobody has. */
#include <sys/param.h>

#include "record/export.h"

static json_t *report_on(struct cursor in, size_t piece)
{
    struct error err;
    struct expectation expected = { .signer = SIGNER_GIVEN, .key = hash_of((struct cursor){ "" }) };
    struct export_check *check = export_check_new(&expected);
    bool fed = true;
    for (struct cursor part; fed && in.len > 0 && cursor_slice(&in, MIN(piece, in.len), &part);)
        fed = export_check_feed(check, part, &err);
    json_t *report = fed ? export_check_finish(check, &err) : NULL;
    export_check_free(check);
    return report ?: json_from_error(&err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = { (const char *)data, size };
    scoped_json json_t *whole = report_on(in, SIZE_MAX), *in_pieces = report_on(in, 1 + size % 97);
    if (!json_equal(whole, in_pieces) || json_get_bool(whole, "ok"))
        abort();
    return 0;
}
