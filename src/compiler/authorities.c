#include "compiler/authorities.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wire.h"
#include "tls/roots.h"

#define KEY "extra_ca_certs"

static const char *const variables[] = {
    "SSL_CERT_FILE",  "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO", "AWS_CA_BUNDLE",       "PIP_CERT",
};

/* What a file was found to add to the host's bundle. Finding out takes milliseconds. */
static struct import {
    struct stat file, bundle;
    char *pem;
} imports[16];
static size_t import_count;

struct gathering {
    const char *home;
    const char *bundle_path; /* NULL if the host has none */
    struct stat bundle;
    struct buf pem;
};

static void gathering_free(struct gathering *all)
{
    buf_free(&all->pem);
}

static void find_bundle(struct gathering *all)
{
    for (const char *const *path = roots_bundles; *path && !all->bundle_path; path++)
        if (stat(*path, &all->bundle) == 0)
            all->bundle_path = *path;
}

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static bool unreadable(const char *path, struct error *err)
{
    if (errno == EINVAL)
        error_set(err, "ca_invalid", "%s is not a regular file", path);
    else
        error_set_errno(err, "ca_invalid", "cannot read certificates from %s", path);
    return fail_hint(err, "name a file of at most %d MiB that you can read", ROOTS_MAX_BYTES >> 20);
}

static const char *import(const struct gathering *all, const char *path, const struct stat *file,
                          struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(imports); i++)
        if (imports[i].pem && is_same(&imports[i].file, file) &&
            is_same(&imports[i].bundle, &all->bundle))
            return imports[i].pem;

    scoped_buf struct buf content = { 0 }, known = { 0 }, pem = { 0 };
    roots_read_host(&known);
    if (!(file_read(AT_FDCWD, path, ROOTS_MAX_BYTES, &content) || unreadable(path, err)) ||
        !roots_import(path, buf_view(&content), buf_view(&known), &pem, err))
        return NULL;
    struct import *slot = &imports[import_count++ % ARRAY_LEN(imports)];
    free(slot->pem);
    *slot = (struct import){ *file, all->bundle, buf_take(&pem) };
    return slot->pem;
}

static bool is_bundle(const struct gathering *all, const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && is_same(&file, &all->bundle);
}

static bool gather(struct gathering *all, const char *path, struct error *err)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return unreadable(path, err);
    const char *pem = import(all, path, &file, err);
    if (!pem)
        return false;
    if (all->pem.len + strlen(pem) > ROOTS_MAX_BYTES) {
        error_set(err, "ca_invalid", "with %s, the extra certificates pass %d MiB", path,
                  ROOTS_MAX_BYTES >> 20);
        return fail_hint(err, "list only your own authorities");
    }
    if (!all->pem.data || !strstr(all->pem.data, pem))
        buf_add_text(&all->pem, pem);
    return true;
}

static void conclude(const struct gathering *all, json_t *settings)
{
    if (all->pem.len > 0)
        json_object_set_new(settings, KEY, json_stringn_nocheck(all->pem.data, all->pem.len));
}

static bool read_path(const char *key, const struct tree *value, void *target, struct error *err)
{
    struct gathering *all = target;
    if (!schema_text(key, value, err))
        return false;
    if (strstr(value->text, "-----BEGIN"))
        return fail_at_as(err, "ca_invalid", &value->at, "save it in a file, and list the path",
                          "`%s` takes paths, not the certificates themselves", key);
    scoped_free char *config = path_parent(value->at.file);
    const char *in_home = text_after(value->text, "~/");
    scoped_free char *path = path_join(in_home ? all->home : config, in_home ?: value->text);
    if (gather(all, path, err))
        return true;
    if (!err->file[0])
        error_set_position(err, value->at.file, value->at.line, value->at.column);
    return false;
}

bool authorities_read(const struct tree *value, const char *home, json_t *settings,
                      struct error *err)
{
    scoped(gathering_free) struct gathering all = { home };
    find_bundle(&all);
    if (value->kind == TREE_TEXT ? !read_path(KEY, value, &all, err)
                                 : !schema_list(KEY, value, read_path, &all, err))
        return false;
    json_object_set_new(settings, KEY, json_null());
    conclude(&all, settings);
    return true;
}

static void add_notice(struct strv *notices, const char *variable, const struct error *err)
{
    scoped_free char *line = err->file[0] ? xasprintf("%s is ignored: %s:%u: %s", variable,
                                                      err->file, err->line, err->message)
                                          : xasprintf("%s is ignored: %s", variable, err->message);
    strv_add_owned(notices, text_escaped(line));
}

/* A relative path would most likely lead into the project, where a workload can write. */
static bool gather_variable(struct gathering *all, const char *path, struct error *err)
{
    return path[0] == '/' ? gather(all, path, err)
                          : fail(err, "ca_invalid", "its path is not absolute");
}

void authorities_adopt(const json_t *host_env, json_t *settings, struct strv *env,
                       struct strv *notices)
{
    scoped(gathering_free) struct gathering all = { 0 };
    bool settled = json_object_get(settings, KEY);
    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        const char *path = json_get_string(host_env, variables[i]);
        struct error err;
        if (!path || !path[0])
            continue;
        find_bundle(&all);
        if (is_bundle(&all, path))
            strv_add_owned(env, xasprintf("%s=%s", variables[i], all.bundle_path));
        else if (!settled && !gather_variable(&all, path, &err))
            add_notice(notices, variables[i], &err);
    }
    conclude(&all, settings);
}
