#include "driver/stores.h"

#include <glob.h>

#include "base/alloc.h"
#include "base/path.h"
#include "image/root.h"
#include "sandbox/trust.h"
#include "tls/roots.h"

static const struct {
    const char *pattern, *cover;
} system_stores[] = {
    /* p11-kit, through which GnuTLS and NSS get their roots on Fedora and Arch */
    { "/etc/pki/ca-trust/source/anchors", "." },
    { "/etc/ca-certificates/trust-source/anchors", "." },

    { "/etc/ssl/certs/java/cacerts", TRUST_KEYSTORE },
    { "/etc/pki/java/cacerts", TRUST_KEYSTORE },
    { "/usr/lib/jvm/*/lib/security/cacerts", TRUST_KEYSTORE },
    { "/usr/lib/jvm/*/jre/lib/security/cacerts", TRUST_KEYSTORE },
};

/* Java can be pointed elsewhere only through variables that it then announces on standard error, so
 * the keystore of each granted installation is covered. The last is conda's. */
static const char *const keystores_in_prefix[] = {
    "lib/security/cacerts",
    "jre/lib/security/cacerts",
    "lib/jvm/lib/security/cacerts",
};

/* `image` is the root that `path` is in, or NULL for the host's. */
static void add(const char *image, const char *path, const char *cover, struct strv *paths,
                struct strv *covers)
{
    /* Most are absent, which this learns in one call. */
    scoped_free char *real = image                     ? image_resolve(image, path)
                             : access(path, F_OK) == 0 ? realpath(path, NULL)
                                                       : NULL;
    if (real && !strv_contains(paths, real)) {
        strv_add_owned(paths, move_ptr(&real));
        strv_add(covers, cover);
    }
}

void stores_find(const struct file_policy *files, const char *image, struct strv *paths,
                 struct strv *covers)
{
    for (const char *const *bundle = roots_bundles; *bundle; bundle++)
        add(image, *bundle, TRUST_BUNDLE, paths, covers);
    for (size_t i = 0; i < ARRAY_LEN(system_stores); i++) {
        glob_t found = { 0 };
        scoped_free char *pattern = xasprintf("%s%s", image ?: "", system_stores[i].pattern);
        if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
            for (size_t j = 0; j < found.gl_pathc; j++)
                add(image, found.gl_pathv[j] + strlen(image ?: ""), system_stores[i].cover, paths,
                    covers);
        globfree(&found);
    }
    strv_foreach (prefix, &files->read_only) {
        for (size_t i = 0; i < ARRAY_LEN(keystores_in_prefix); i++) {
            scoped_free char *path = path_join(prefix, keystores_in_prefix[i]);
            add(NULL, path, TRUST_KEYSTORE, paths, covers);
        }
    }
}

bool stores_host_has_roots(void)
{
    for (const char *const *bundle = roots_bundles; *bundle; bundle++)
        if (access(*bundle, R_OK) == 0)
            return true;
    return false;
}
