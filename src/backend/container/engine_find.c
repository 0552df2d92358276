/* Which engine there is, and whether it can run a sandbox for this user. */
#include <fcntl.h>
#include <sys/stat.h>

#include "backend/container/engine.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"

#define KNOWN "podman.1.json" /* in the driver's directory; the number is that of the format */
#define INSTALL "install Podman: `sudo apt install podman uidmap`, or `sudo dnf install podman`"

enum {
    OLDEST_PODMAN = 4,
};

static char *look_up(const char *name)
{
    if (name[0] == '/')
        return access(name, X_OK) == 0 ? xstrdup(name) : NULL;
    return file_find_program(name, getenv("PATH") ?: "");
}

static json_t *ask_info(const struct engine *engine, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    struct engine_call call = { "be used", ARGS("info", "--format={{json .}}"), .ret_text = &text };
    if (!engine_run(engine, &call, err))
        return NULL;
    json_t *info = json_parse(buf_view(&text), err);
    if (!info) {
        error_set(err, "driver_unavailable", "`%s info` does not print JSON", engine->program);
        error_set_hint(err, INSTALL);
    }
    return info;
}

static bool unusable(struct error *err, const char *why, const char *remedy)
{
    error_set(err, "driver_unavailable", "%s", why);
    return fail_hint(err, "%s", remedy);
}

static bool examine_podman(struct engine *engine, struct error *err)
{
    scoped_json json_t *info = ask_info(engine, err);
    if (!info)
        return false;
    const json_t *host = json_object_get(info, "host");
    const json_t *maps = json_object_get(host, "idMappings");
    const char *version = json_get_string(json_object_get(info, "version"), "Version") ?: "";
    if (strtol(version, NULL, 10) < OLDEST_PODMAN)
        return unusable(err, "podman is older than version 4", INSTALL);
    if (json_get_bool(host, "serviceIsRemote"))
        return unusable(err, "podman is a client of a remote service",
                        "unset CONTAINER_HOST, and `remote` in containers.conf");
    if (geteuid() != 0 && (json_array_size(json_object_get(maps, "uidmap")) < 2 ||
                           json_array_size(json_object_get(maps, "gidmap")) < 2))
        return unusable(err, "podman has no subordinate ids for this user",
                        "install uidmap, give the user a range with `sudo usermod --add-subuids "
                        "FIRST-LAST --add-subgids FIRST-LAST USER`, and run `podman system "
                        "migrate`");
    engine->version = xstrdup(version);
    return true;
}

/* Podman has no daemon that could have stopped since. */
static bool examine_podman_once(struct engine *engine, const char *directory, struct error *err)
{
    struct stat st = { 0 };
    stat(engine->program, &st);
    scoped_free char *key = xasprintf("%s %lld", engine->program, (long long)st.st_ctime);
    scoped_free char *path = path_join(directory, KNOWN);
    scoped_json json_t *known = json_load_file(path, 0, NULL);
    if (json_get_string(known, key)) {
        engine->version = xstrdup(json_get_string(known, key));
        return true;
    }
    if (!examine_podman(engine, err))
        return false;
    scoped_json json_t *learnt = json_pack("{s:s}", key, engine->version);
    json_dump_file(learnt, path, 0); /* one that is torn is not JSON, and counts as none */
    return true;
}

void engine_forget(const char *directory)
{
    scoped_free char *path = path_join(directory, KNOWN);
    unlink(path);
}

/* Before version 23, `docker info` succeeds without a daemon. */
static bool examine_docker(struct engine *engine, struct error *err)
{
    scoped_json json_t *info = ask_info(engine, err);
    const char *version = json_get_string(info, "ServerVersion");
    if (!version || !version[0])
        return unusable(err, "docker cannot reach its daemon",
                        "start it, and join the group `docker`; or " INSTALL);
    scoped_strv struct strv security = { 0 };
    if (json_to_strv(json_object_get(info, "SecurityOptions"), &security) &&
        strv_contains(&security, "name=rootless"))
        return unusable(err, "rootless docker gives your files only to a container's root",
                        INSTALL);
    engine->version = xstrdup(version);
    return true;
}

bool engine_examine(struct engine *engine, const char *directory, struct error *err)
{
    if (engine->version)
        return true;
    return engine->kind == ENGINE_PODMAN ? examine_podman_once(engine, directory, err)
                                         : examine_docker(engine, err);
}

bool engine_find(const char *wanted, struct engine *ret, struct error *err)
{
    scoped_free char *program = wanted ? look_up(wanted) : look_up("podman") ?: look_up("docker");
    if (!program) {
        error_set(err, "driver_unavailable", "cannot find %s", wanted ?: "podman or docker");
        return fail_hint(err, INSTALL);
    }
    return engine_identify(program, ret) ||
           unusable(err, "the option `engine` names neither podman nor docker",
                    "make it `podman`, `docker` or the absolute path of either");
}
