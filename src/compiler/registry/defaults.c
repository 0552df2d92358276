#include "compiler/registry/defaults.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "policy/host.h"

enum {
    MAX_PROGRAM = 256 << 20,
};

/* The text after `mark`, up to `end`, as the member `key`. */
static void take_between(struct cursor text, const char *mark, char end, json_t *defaults,
                         const char *key)
{
    struct cursor value;
    if (cursor_skip_past(&text, mark) && cursor_until(&text, end, &value))
        json_object_set_new(defaults, key, json_stringn(value.data, value.len));
}

/* Reads what matches `pattern` from `dir`, until something is found. */
static void search(struct preset *preset, const char *dir, const char *pattern,
                   toolconfig_reader *read, json_t *defaults)
{
    struct compilation *c = preset->c;
    scoped(globfree) glob_t found = { 0 };
    scoped_free char *whole = path_join(dir, pattern);
    if (whole[0] == '/' && json_object_size(defaults) == 0)
        glob(whole, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && json_object_size(defaults) == 0; i++) {
        scoped_trail struct trail trail = resolve(&c->resolver, "/", found.gl_pathv[i]);
        scoped_buf struct buf text = { 0 };
        if (!grants_tainted(c, &trail) && file_read(AT_FDCWD, trail.real, MAX_PROGRAM, &text))
            read(buf_view(&text), defaults);
    }
}

/* The same from beside the real file of each `program` on the PATH. */
static void search_beside(struct preset *preset, const char *program, const char *pattern,
                          toolconfig_reader *read, json_t *defaults)
{
    scoped_free char *path = xstrdup(preset->c->search_path);
    for (char *rest = path, *dir; (dir = strsep(&rest, ":"));) {
        scoped_trail struct trail trail =
            resolve(&preset->c->resolver, dir[0] == '/' ? dir : "/", program);
        scoped_free char *beside = path_parent(trail.real);
        if (S_ISREG(trail.st.st_mode) && !grants_planted_link(preset->c, &trail))
            search(preset, beside, pattern, read, defaults);
    }
}

static const char *read_pip_index(struct cursor text, json_t *defaults)
{
    if (!cursor_skip_past(&text, "\nPyPI = PackageIndex("))
        return NULL;
    take_between(text, "\"", '"', defaults, "index");
    take_between(text, "file_storage_domain=\"", '"', defaults, "files");
    return NULL;
}

void defaults_of_pip(struct preset *preset, json_t *defaults)
{
    /* An installation's own, or those behind pyenv's shims. */
    search_beside(
        preset, "python3",
        "../{.,versions/*}/lib/python3*/{site,dist}-packages/pip/_internal/models/index.py",
        read_pip_index, defaults);
}

/* Rust's strings run into one another, so the scheme by itself is followed by anything. */
static const char *read_cargo_program(struct cursor text, json_t *defaults)
{
    struct cursor name;
    struct host host;
    while (cursor_skip_past(&text, "sparse+https://"))
        if (cursor_until(&(struct cursor){ text.data, text.len }, '/', &name) &&
            host_parse(name, &host, NULL) && strchr(host.name, '.'))
            json_object_set_new(defaults, "index", json_sprintf("https://%s", host.name));
    return NULL;
}

void defaults_of_cargo(struct preset *preset, json_t *defaults)
{
    struct compilation *c = preset->c;
    scoped_free char *rustup =
        caller_expand(c, c->files.workdir, caller_variable(c, "RUSTUP_HOME") ?: "~/.rustup");
    search(preset, rustup, "toolchains/*/bin/cargo", read_cargo_program, defaults);
    search_beside(preset, "cargo", "cargo", read_cargo_program, defaults);
}

static const char *read_go_source(struct cursor text, json_t *defaults)
{
    take_between(text, "envOr(\"GOPROXY\", \"", '"', defaults, "GOPROXY");
    take_between(text, "envOr(\"GOSUMDB\", \"", '"', defaults, "GOSUMDB");
    return NULL;
}

void defaults_of_go(struct preset *preset, json_t *defaults)
{
    search_beside(preset, "go", "../go.env", toolconfig_read_go, defaults);
    /* Before Go 1.21 */
    search_beside(preset, "go", "../src/cmd/go/internal/cfg/cfg.go", read_go_source, defaults);
}
