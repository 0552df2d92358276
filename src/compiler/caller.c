/* The caller's side of a launch request: its command, its places and its variables. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/compilation.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

void caller_add_notice(struct compilation *c, char *line)
{
    strv_add_owned(&c->out->notices, text_escaped(line));
    free(line);
}

const char *caller_variable(const struct compilation *c, const char *name)
{
    const char *value = json_get_string(json_object_get(c->request, "host_env"), name);
    return value && value[0] ? value : NULL;
}

char *caller_expand(const struct compilation *c, const char *base, const char *path)
{
    if (path[0] == '~' && (!path[1] || path[1] == '/'))
        return path_join(c->given_home, path + 1 + strspn(path + 1, "/"));
    return path_join(base, path);
}

static bool malformed(struct compilation *c, const char *member, const char *wanted)
{
    error_set(c->err, "bad_request", "the request's `%s` must be %s", member, wanted);
    return fail_hint(c->err, "docs/api.md describes a launch request");
}

static bool read_list(struct compilation *c, const char *member, struct strv *list)
{
    return json_to_strv(json_object_get(c->request, member), list) ||
           malformed(c, member, "an array of strings");
}

static bool read_command(struct compilation *c)
{
    scoped_strv struct strv command = { 0 }, variables = { 0 };
    if (!read_list(c, "command", &command) || !read_list(c, "env", &variables) ||
        !read_list(c, "passed_env", &variables))
        return false;
    const json_t *host_env = json_object_get(c->request, "host_env");
    if (host_env && !json_is_object(host_env))
        return malformed(c, "host_env", "an object");

    const char *path = caller_variable(c, "PATH") ?: DEFAULT_PATH;
    strv_foreach (variable, &variables) {
        if (variable[0] == '=' || !strchr(variable, '='))
            return malformed(c, "env", "NAME=VALUE strings, like `passed_env`");
        path = text_after(variable, "PATH=") ?: path;
    }
    c->search_path = xstrdup(path);
    c->program = command.len > 0 ? xstrdup(command.items[0]) : NULL;
    return true;
}

static bool read_workdir(struct compilation *c)
{
    scoped_free char *given = json_to_bytes(json_object_get(c->request, "workdir"));
    if (!given || given[0] != '/')
        return malformed(c, "workdir", "an absolute path");
    scoped_trail struct trail trail = resolve(&c->resolver, "/", given);
    if (path_within(trail.real, "/proc") || path_within(trail.real, "/dev")) {
        error_set(c->err, "workdir_refused",
                  "a sandbox has its own /proc and /dev, so %s cannot be "
                  "its working directory",
                  trail.real);
        return fail_hint(c->err, "change to a project's directory elsewhere");
    }
    const json_t *inode = json_object_get(c->request, "workdir_inode");
    if (!S_ISDIR(trail.st.st_mode) ||
        (json_is_integer(inode) && (ino_t)json_integer_value(inode) != trail.st.st_ino)) {
        error_set(c->err, "workdir_unseen", "the node does not see your working directory at %s",
                  given);
        return fail_hint(c->err, "if it was replaced, `cd` into it again; in another mount "
                                 "namespace, set CORDON_HOME to get a node of your own");
    }
    c->workdir_owner = trail.st.st_uid;
    c->resolver.known[0] = c->files.workdir = move_ptr(&trail.real);
    return true;
}

static bool read_home(struct compilation *c)
{
    scoped_free char *given = json_to_bytes(json_object_get(c->request, "home"));
    if (!given || given[0] != '/')
        return malformed(c, "home", "an absolute path");
    c->given_home = path_clean("/", given);
    scoped_trail struct trail trail = resolve(&c->resolver, "/", c->given_home);
    if (strcmp(trail.real, "/") == 0 || S_ISLNK(trail.st.st_mode)) {
        error_set(c->err, "no_home", "%s cannot be a sandbox's home", given);
        return fail_hint(c->err, "set HOME to a directory of your own");
    }
    grants_keep_links(c, &trail);
    c->files.home = move_ptr(&trail.real);
    if (S_ISDIR(trail.st.st_mode))
        c->resolver.known[1] = c->files.home;
    return true;
}

bool caller_read(struct compilation *c)
{
    if (!json_is_object(c->request))
        return fail(c->err, "bad_request", "a launch request must be an object");
    if (!read_command(c) || !read_workdir(c) || !read_home(c))
        return false;
    c->workdir_grantable = !path_within(c->files.home, c->files.workdir) &&
                           !file_policy_is_private(&c->files, c->files.workdir);
    return true;
}

/* Without a command nothing will run, and a policy can be checked from anywhere. */
bool caller_check_workdir(struct compilation *c)
{
    const char *workdir = c->files.workdir;
    if (c->workdir_grantable)
        return true;
    if (strcmp(workdir, "/tmp") == 0 || strcmp(workdir, "/var/tmp") == 0) {
        caller_notice(c, "the sandbox has its own %s, so it starts empty", workdir);
        return true;
    }
    const char *what = strcmp(workdir, c->files.home) == 0 ? "is" : "holds";
    if (!c->program) {
        if (!json_get_bool(c->request, "check"))
            caller_notice(c, "no command can run in %s, which %s your home directory", workdir,
                          what);
        return true;
    }
    error_set(c->err, "workdir_refused", "the working directory %s %s your home directory", workdir,
              what);
    return fail_hint(c->err, "change to a project's directory first");
}
