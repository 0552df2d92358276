#include "base/dirs.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/path.h"

/* The XDG specification has relative paths ignored. */
static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

static char *xdg_dir(const char *variable, const char *in_home)
{
    const char *base = absolute_variable(variable), *home = absolute_variable("HOME");
    if (base)
        return path_clean(base, "cordon");
    return home ? path_clean(home, in_home) : NULL;
}

bool dirs_find(struct dirs *ret, struct error *err)
{
    const char *own = getenv("CORDON_HOME");
    if (own && own[0]) {
        scoped_free char *cwd = own[0] == '/' ? NULL : getcwd(NULL, 0);
        scoped_free char *base = path_clean(cwd ?: "/", own);
        *ret = (struct dirs){ path_join(base, "config"), path_join(base, "state"),
                              path_join(base, "run") };
        return true;
    }
    /* The sockets stay beside the state, not in XDG_RUNTIME_DIR: that is unset under cron and sudo
     * and vanishes at logout, and one state must have one node however its user arrives. */
    struct dirs found = { xdg_dir("XDG_CONFIG_HOME", ".config/cordon"),
                          xdg_dir("XDG_STATE_HOME", ".local/state/cordon") };
    if (!found.config || !found.state) {
        dirs_free(&found);
        error_set(err, "no_home", "HOME is not set to an absolute path");
        return fail_hint(err, "set HOME, or set CORDON_HOME to a directory for Cordon's files");
    }
    found.run = path_join(found.state, "run");
    *ret = found;
    return true;
}

void dirs_free(struct dirs *dirs)
{
    free(dirs->config);
    free(dirs->state);
    free(dirs->run);
    *dirs = (struct dirs){ 0 };
}

bool dirs_login_name_is_valid(const char *name)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.@");
    return len > 0 && len <= 63 && !name[len] && !strchr("-.", name[0]);
}

void dirs_list_homes(const char *home, struct strv *ret)
{
    const char *agent = path_name(home);
    size_t len = strcspn(agent, HOME_VARIANT);
    scoped_free char *project = path_parent(home);
    scoped_strv struct strv names = { 0 };
    file_list_names(project, &names);
    strv_foreach (name, &names)
        if (strcspn(name, HOME_VARIANT) == len && strncmp(name, agent, len) == 0)
            strv_add_owned(ret, path_join(project, name));
}

struct sockaddr_un dirs_socket_address(int dir, const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir, name);
    return address;
}
