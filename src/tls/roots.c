#include "tls/roots.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "tls/certificate.h"
#include "tls/pem.h"

void roots_read_host(struct buf *out)
{
    for (const char *const *path = roots_bundles; *path; path++)
        if (file_read(AT_FDCWD, *path, ROOTS_MAX_BYTES, out))
            return;
}

/* Importing */

static bool is_certificate(struct cursor der)
{
    scoped_certificate X509 *certificate = certificate_parse(der);
    ERR_clear_error();
    return certificate != NULL;
}

/* Windows PowerShell writes UTF-16. What matters in the file is ASCII. */
static struct cursor narrow(struct cursor text, struct buf *room)
{
    if (text.len < 2 ||
        (memcmp(text.data, "\xff\xfe", 2) != 0 && memcmp(text.data, "\xfe\xff", 2) != 0))
        return text;
    for (size_t i = 2; i < text.len; i++)
        if (text.data[i])
            buf_add(room, &text.data[i], 1);
    return buf_view(room);
}

static bool fail_within(const char *file, struct cursor text, const char *at, const char *fault,
                        struct error *err)
{
    unsigned line = 1, column = 1;
    for (size_t i = 0; i < text.len && text.data + i < at; i++) {
        line += text.data[i] == '\n';
        column = text.data[i] == '\n' ? 1 : column + 1;
    }
    error_set(err, "ca_invalid", "%s", fault);
    error_set_position(err, file, line, column);
    return fail_hint(err, "save the certificate again, whole, from its BEGIN to its END line");
}

static bool fail_for_none(const char *file, struct cursor text, struct error *err)
{
    static const struct {
        const char *mark, *hint;
    } others[] = {
        { "BEGIN TRUSTED CERTIFICATE", "convert it with `openssl x509 -in FILE`" },
        { "BEGIN PKCS7", "convert it with `openssl pkcs7 -print_certs -in FILE`" },
        { "PRIVATE KEY", "that is a key: give the authority's certificate" },
    };
    error_set(err, "ca_invalid", "%s holds no certificate", file);
    for (size_t i = 0; i < ARRAY_LEN(others) && text.len > 0; i++)
        if (memmem(text.data, text.len, others[i].mark, strlen(others[i].mark)))
            return fail_hint(err, "%s", others[i].hint);
    return fail_hint(err, "give a file with a -----BEGIN CERTIFICATE----- line, or one in DER");
}

/* A file is often the whole of some bundle with one certificate added. */
static bool import_one(struct cursor der, struct cursor known, struct buf *out)
{
    scoped_buf struct buf clean = { 0 };
    pem_write(&clean, der);
    if (known.len > 0 && memmem(known.data, known.len, clean.data, clean.len))
        return true;
    if (!is_certificate(der))
        return false;
    buf_add(out, clean.data, clean.len);
    return true;
}

bool roots_import(const char *file, struct cursor content, struct cursor known, struct buf *out,
                  struct error *err)
{
    if (is_certificate(content))
        return import_one(content, known, out);

    scoped_buf struct buf room = { 0 }, der = { 0 };
    struct cursor text = narrow(content, &room);
    struct pem pem = { .rest = text };
    bool any = false;
    for (; pem_next(&pem, &der); any = true)
        if (!import_one(buf_view(&der), known, out))
            return fail_within(file, text, pem.at, "this certificate is damaged", err);
    if (pem.fault)
        return fail_within(file, text, pem.at, pem.fault, err);
    return any || fail_for_none(file, text, err);
}

/* Java's keystore, in the format that every version reads whichever it expects: JKS, as OpenJDK's
 * sun.security.provider.JavaKeyStore describes it. */

#define JKS_MAGIC 0xfeedfeedU
#define JKS_SALT "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite" /* the password is UTF-16 */

enum {
    JKS_VERSION = 2,
    JKS_TRUSTED_CERTIFICATE = 2,
};

static void put_short_text(struct buf *out, const char *text)
{
    buf_add(out, (uint8_t[]){ 0, (uint8_t)strlen(text) }, 2);
    buf_add_text(out, text);
}

static void put_entry(struct buf *out, uint32_t number, struct cursor der)
{
    char alias[32];
    snprintf(alias, sizeof alias, "cordon-%u", number);
    buf_put_u32(out, JKS_TRUSTED_CERTIFICATE);
    put_short_text(out, alias);
    buf_add(out, &(uint64_t){ 0 }, sizeof(uint64_t)); /* when it was added */
    put_short_text(out, "X.509");
    buf_put_u32(out, (uint32_t)der.len);
    buf_add(out, der.data, der.len);
}

bool roots_to_keystore(struct cursor text, struct buf *out)
{
    scoped_buf struct buf der = { 0 }, entries = { 0 }, salted = { 0 };
    struct pem pem = { .rest = text };
    uint32_t count = 0;
    for (bool found; (found = pem_next(&pem, &der)) || pem.fault;)
        if (found)
            put_entry(&entries, count++, buf_view(&der));

    buf_add(&salted, JKS_SALT, sizeof JKS_SALT - 1);
    buf_put_u32(&salted, JKS_MAGIC);
    buf_put_u32(&salted, JKS_VERSION);
    buf_put_u32(&salted, count);
    buf_add(&salted, entries.data, entries.len);
    uint8_t digest[SHA_DIGEST_LENGTH];
    if (!EVP_Digest(salted.data, salted.len, digest, NULL, EVP_sha1(), NULL))
        return false;
    buf_consume(&salted, sizeof JKS_SALT - 1);
    buf_add(out, salted.data, salted.len);
    buf_add(out, digest, sizeof digest);
    return true;
}
