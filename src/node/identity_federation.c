#include "node/identity_federation.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/wire.h"
#include "identity/bundle.h"
#include "tls/tls.h"

/* Written afresh, so that nothing else in the file, such as a key, reaches a supervisor. */
static json_t *read_bundle(const char *domain, const char *path, struct error *err)
{
    struct error fault;
    scoped_buf struct buf text = { .secret = true };
    scoped_bundle struct bundle bundle = { 0 };
    if (!tls_init() || !file_read(AT_FDCWD, path, BUNDLE_MAX_BYTES, &text))
        error_set_errno(&fault, "bundle_invalid", "it is not a readable file of at most 1 MiB");
    else if (bundle_parse(buf_view(&text), domain, &bundle, &fault))
        return bundle_write(&bundle);
    error_set(err, "bundle_invalid", "cannot use %.400s as the bundle of %s: %.300s", path, domain,
              fault.message);
    error_set_hint(err, "save that trust domain's SPIFFE bundle or PEM authorities there, or take "
                        "it out of identity.federate in node.yaml");
    return NULL;
}

json_t *federation_read(const json_t *settings, struct error *ret_fault)
{
    const char *domain;
    json_t *path, *bundles = json_object();
    ret_fault->code[0] = '\0';
    json_object_foreach (json_object_get(settings, "federate"), domain, path) {
        struct error later;
        json_t *bundle =
            read_bundle(domain, json_string_value(path), ret_fault->code[0] ? &later : ret_fault);
        json_object_set_new(bundles, domain,
                            bundle ?: json_string("its bundle cannot be read; see the node's log"));
    }
    return bundles;
}

/* If its folder does not exist yet, the nearest one above that does. */
static bool watch_folder(int watcher, const char *path)
{
    scoped_free char *folder = path_parent(path);
    while (host_watch(watcher, folder, HOST_WATCH_ENTRIES) < 0) {
        if (errno != ENOENT || strcmp(folder, "/") == 0)
            return false;
        scoped_free char *missing = folder;
        folder = path_parent(missing);
    }
    return true;
}

bool federation_watch(int watcher, const char *path)
{
    scoped_free char *real = realpath(path, NULL);
    return watch_folder(watcher, path) && (!real || watch_folder(watcher, real));
}
