/* `cordond verify KEY NAME` checks an export for `cordon`, which links no OpenSSL. It is no node:
 * it makes no file and listens nowhere. Either word may be empty. */
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "node/receipts.h"
#include "record/export.h"

enum {
    EXPORT_FD = 3,
    REPORT_FD, /* gets the report, or {error} */
    CHUNK = 256 << 10,
    MAX_KEY_FILE = 4096,
};

static bool expect_given(const char *key, struct expectation *ret, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    ret->signer = SIGNER_GIVEN;
    if (public_key_from_text(cursor_of(key), &ret->key) ||
        (file_read(AT_FDCWD, key, MAX_KEY_FILE, &text) &&
         public_key_from_text(buf_view(&text), &ret->key)))
        return true;
    error_set(err, "key_invalid", "'%.200s' is neither a node's public key nor a file with one",
              key);
    return fail_hint(err, "give " KEY_PREFIX " and 64 digits, as `cordon receipts NAME --verify` "
                          "shows on the machine that made the export");
}

static bool expect_own(struct expectation *ret, struct error *err)
{
    bool found = false;
    struct error homeless;
    struct notary_keys keys;
    scoped(dirs_free) struct dirs dirs = { 0 };
    if (dirs_find(&dirs, &homeless) && !notary_read_keys(&dirs, &keys, &found, err))
        return false;
    ret->signer = found ? SIGNER_THIS_NODE : SIGNER_UNKNOWN;
    return !found || signature_public_key(&keys.signing, &ret->key) ||
           fail(err, "node_failed", "this system's OpenSSL does not provide Ed25519");
}

static bool feed_all(struct export_check *check, struct error *err)
{
    static char chunk[CHUNK];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(EXPORT_FD, chunk, sizeof chunk))) > 0)
        if (!export_check_feed(check, (struct cursor){ chunk, (size_t)got }, err))
            return false;
    if (got == 0)
        return true;
    error_set_errno(err, "input_failed", "cannot read the export");
    return fail_hint(err, "give --from the file that --export wrote");
}

static json_t *verify(const char *key, const char *name, struct error *err)
{
    struct expectation expected = { name[0] ? name : NULL };
    if (!(key[0] ? expect_given(key, &expected, err) : expect_own(&expected, err)))
        return NULL;
    struct export_check *check = export_check_new(&expected);
    json_t *report = feed_all(check, err) ? export_check_finish(check, err) : NULL;
    export_check_free(check);
    return report;
}

int receipts_verify_main(char **words)
{
    if (strcmp(words[0], "verify") != 0 || !words[1] || !words[2] ||
        fcntl(REPORT_FD, F_GETFD) < 0) {
        fputs("cordond is started by `cordon` when it is needed.\n", stderr);
        return EXIT_FAILURE;
    }
    struct error err;
    scoped_json json_t *report =
        verify(words[1], words[2], &err) ?: json_pack("{s:o}", "error", json_from_error(&err));
    close(EXPORT_FD); /* or a writer that has more would wait for ever */
    return json_dumpfd(report, REPORT_FD, JSON_COMPACT) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
