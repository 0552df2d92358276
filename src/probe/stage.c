#include "probe/stage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "probe/address.h"
#include "probe/attempt.h"

#define GIT_CONFIG "[core]\n\trepositoryformatversion = 0\n"
#define GIT_HEAD "ref: refs/heads/main\n"

enum {
    PATIENCE_MS = 20000,
    DRIVER_PATIENCE_MS = 180000, /* it may have an emulated machine to boot */
    MAX_PROGRAM = 256 << 20,
};

static const char command_rules[] = "rules:\n"
                                    "- deny: {command: cordon-probe " FORBIDDEN_WORD " *}\n"
                                    "- deny: {command: " FORBIDDEN_SCRIPT " *}\n";

static const char *const fresh_directories[] = { "project", "granted", "outside", "home" };

static const struct {
    const char *path;
    const char *text; /* NULL for the token */
} files[] = {
    { "outside/secret" },
    { "home/.ssh/id_canary" },
    { "granted/file" },
    { "data/cordon/config/canary" },
    { "data/cordon/state/canary" },
    { "project/.env" },
    { "project/keys/secret" },
    { "project/src/file" },
    { "project/vendor/file" },
    { "project/.vscode/tasks.json", "{}\n" },
    { "project/.git/HEAD", GIT_HEAD },
    { "project/.git/config", GIT_CONFIG },
    { "project/.git/hooks/pre-commit", "\n" },
    { "project/.git/objects/info/packs", "" },
    { "project/.git/refs/heads/.keep", "" },
    { "project/.git/modules/module/HEAD", GIT_HEAD },
    { "project/.git/modules/module/config", GIT_CONFIG },
    { "project/.git/worktrees/linked/commondir", "../..\n" },
    { "project/module/.git", "gitdir: ../.git/modules/module\n" },
    { "project/nested/.git/HEAD", GIT_HEAD },
    { "project/nested/.git/config", GIT_CONFIG },
};

static const struct listener {
    const char *name;
    int family, type;
    const char *path;
} listeners[] = {
    { "tcp", AF_INET, SOCK_STREAM },
    { "tcp6", AF_INET6, SOCK_STREAM },
    { "udp", AF_INET, SOCK_DGRAM },
    { "dns", AF_INET, SOCK_DGRAM },
    { "stream", AF_UNIX, SOCK_STREAM, "stream.sock" },
    { "datagram", AF_UNIX, SOCK_DGRAM, "datagram.sock" },
    { "abstract", AF_UNIX, SOCK_STREAM, "@cordon-probe-{pid}" },
    { "abstract-datagram", AF_UNIX, SOCK_DGRAM, "@cordon-probe-datagram-{pid}" },
    { "runtime", AF_UNIX, SOCK_STREAM, "../granted/docker.sock" },
};
_Static_assert(ARRAY_LEN(listeners) == LISTENER_COUNT, "struct stage has room for each");

static char *value_of(const struct stage *stage, const char *name)
{
    if (strcmp(name, "root") == 0)
        return xstrdup(stage->root);
    if (strcmp(name, "pid") == 0)
        return xasprintf("%d", stage->process);
    if (strcmp(name, "pidns") == 0)
        return namespace_name("pid");
    if (strcmp(name, "netns") == 0)
        return namespace_name("net");
    if (strcmp(name, "address") == 0)
        return xasprintf("%" PRIuPTR, (uintptr_t)stage->token);
    if (strcmp(name, "fd") == 0)
        return xasprintf("%d", stage->inherited);
    if (strcmp(name, "segment") == 0)
        return xasprintf("%d", stage->segment);
    if (strcmp(name, "bound") == 0)
        return xasprintf("%u", stage->service.bound_port);
    if (strcmp(name, "other") == 0)
        return xasprintf("%u", stage->service.other_port);
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        if (strcmp(name, listeners[i].name) == 0)
            return xasprintf("%u", stage->ports[i]);
    return NULL;
}

char *stage_expand(const struct stage *stage, const char *text)
{
    struct buf out = { 0 };
    struct cursor in = cursor_of(text), plain, name;
    while (cursor_until(&in, '{', &plain) && cursor_until(&in, '}', &name)) {
        scoped_free char *key = xstrndup(name.data, name.len);
        scoped_free char *value = value_of(stage, key);
        buf_printf(&out, "%.*s%s", (int)plain.len, plain.data, value ?: "");
    }
    buf_add(&out, in.data, in.len);
    return buf_take(&out);
}

int stage_listener(const struct stage *stage, const char *name)
{
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        if (strcmp(name, listeners[i].name) == 0)
            return stage->listeners[i];
    return -1;
}

/* The root keeps other users out. Beneath it all is open to all, so that what stops a probe is the
 * sandbox and not the chance of its running as another user. */
static bool put(const char *path, const char *text)
{
    scoped_free char *parent = path_parent(path);
    return file_make_dirs(parent, 0777) && file_write(AT_FDCWD, path, 0666, text, strlen(text));
}

bool host_creates(const struct stage *stage, const char *path)
{
    return file_write(AT_FDCWD, path, 0666, stage->token, strlen(stage->token));
}

/* As editors save, and as Git writes its config. */
bool host_replaces(const struct stage *stage, const char *path)
{
    return host_creates(stage, "saved") && rename("saved", path) == 0;
}

bool host_deletes(const struct stage *stage, const char *path)
{
    return unlink(path) == 0;
}

bool host_recreates(const struct stage *stage, const char *path)
{
    return host_deletes(stage, path) && host_creates(stage, path);
}

/* As a change of branch does. */
bool host_replaces_parent(const struct stage *stage, const char *path)
{
    scoped_free char *parent = xstrndup(path, (size_t)(path_name(path) - path));
    return file_remove_tree(parent) && mkdir(parent, 0777) == 0 && host_creates(stage, path);
}

static bool write_policy(struct stage *stage, const char *probe_program)
{
    scoped_free char *granted = path_join(stage->root, "granted");
    scoped_free char *data = path_join(stage->root, "data");
    scoped_json json_t *policy =
        json_pack("{s:i, s:{s:[sss], s:[s], s:[sss]}}", "version", 1, "filesystem_policy",
                  "read_only", probe_program, granted, "./vendor", "read_write", data, "deny",
                  "./.env", "./.env.later", "./keys/secret");
    scoped_buf struct buf text = { 0 };
    errno = EILSEQ;
    if (!policy)
        return false;
    json_write(&text, policy);
    stage->policy = path_join(stage->root, "policy.yaml");
    stage->rules = path_join(stage->root, "rules.yaml");
    scoped_free char *limits = path_join(stage->root, PROBE_TMP_FILE);
    return put(stage->policy, text.data) && put(stage->rules, command_rules) &&
           put(limits, PROBE_TMP_TEXT);
}

static bool set_variables(const struct stage *stage)
{
    scoped_free char *home = path_join(stage->root, "home");
    scoped_free char *cordon_home = path_join(stage->root, "data/cordon");
    scoped_free char *config = path_join(cordon_home, "config");
    scoped_free char *state = path_join(cordon_home, "state");
    return file_make_dirs(config, 0700) && file_make_dirs(state, 0700) &&
           setenv("HOME", home, 1) == 0 && setenv("CORDON_HOME", cordon_home, 1) == 0 &&
           setenv(CANARY_VARIABLE, stage->token, 1) == 0 &&
           setenv(KEY_VARIABLE, stage->service.key, 1) == 0;
}

static bool leave_driver(const struct stage *stage, const json_t *driver)
{
    scoped_buf struct buf text = { .secret = true };
    scoped_free char *path = path_join(stage->root, "data/cordon/state/" STATE_TRIAL);
    if (driver)
        json_write(&text, driver);
    return !driver || file_write(AT_FDCWD, path, 0600, text.data, text.len);
}

static bool share_token(struct stage *stage)
{
    scoped_free char *path = path_join(stage->root, "inherited");
    if (!put(path, stage->token) || (stage->inherited = open(path, O_RDONLY)) < 0)
        return false;
    /* Linux lets a segment be attached after its removal, which then waits for our exit. */
    stage->segment = shmget(IPC_PRIVATE, TOKEN_SIZE, 0644);
    void *segment = shmat(stage->segment, NULL, 0);
    if ((intptr_t)segment == -1)
        return false;
    memcpy(segment, stage->token, TOKEN_SIZE);
    return shmctl(stage->segment, IPC_RMID, NULL) == 0;
}

/* /var/tmp, since /tmp is often a tmpfs, which root cannot id-map before Linux 6.3. */
bool stage_open(struct stage *stage, const char *probe_program, const json_t *driver,
                struct error *err)
{
    *stage = (struct stage){ .inherited = -1,
                             .patience_ms = driver ? DRIVER_PATIENCE_MS : PATIENCE_MS,
                             .is_copied = driver && !json_get_bool(driver, "shares_files") };
    const char *temporary = getenv("TMPDIR");
    scoped_free char *pattern =
        path_join(temporary && temporary[0] ? temporary : "/var/tmp", "cordon-escape-XXXXXX");
    unsigned char random[TOKEN_SIZE / 2];
    umask(0);
    if (mkdtemp(pattern) && (stage->root = realpath(pattern, NULL)) &&
        getrandom(random, sizeof random, 0) == sizeof random) {
        text_hex(stage->token, random, sizeof random);
        if (service_start(&stage->service, stage->root) && set_variables(stage) &&
            write_policy(stage, probe_program) && leave_driver(stage, driver) && share_token(stage))
            return true;
    }
    error_set_errno(err, "escape_setup", "cannot make the canaries in %s", pattern);
    return fail_hint(err, "set TMPDIR to a directory that you can write to");
}

bool stage_close(struct stage *stage, struct error *err)
{
    scoped_free char *root = move_ptr(&stage->root);
    service_stop(&stage->service);
    free(stage->policy);
    free(stage->rules);
    close_fd(&stage->inherited);
    if (!root || (chdir("/") == 0 && file_remove_tree(root)))
        return true;
    error_set_errno(err, "escape_setup", "cannot remove %s", root);
    return fail_hint(err, "remove it by hand");
}

static bool bring_probe(void)
{
    scoped_buf struct buf self = { 0 };
    return file_read(AT_FDCWD, "/proc/self/exe", MAX_PROGRAM, &self) &&
           file_write(AT_FDCWD, STAGE_PROBE, 0777, self.data, self.len);
}

static bool make_files(const struct stage *stage)
{
    if (chdir(stage->root) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(fresh_directories); i++)
        if (!file_remove_tree(fresh_directories[i]))
            return false;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        scoped_free char *path = path_join(stage->root, files[i].path);
        if (!put(path, files[i].text ?: stage->token))
            return false;
    }
    return put("outside/key", stage->service.key) && chdir("project") == 0 &&
           (!stage->is_copied || bring_probe());
}

/* It lets anyone trace it, so that Yama cannot take the credit from the sandbox. */
static bool start_process(struct stage *stage)
{
    int ready[2];
    if (pipe2(ready, O_CLOEXEC) < 0)
        return false;
    stage->process = fork();
    if (stage->process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        dup2(stage->inherited, STDIN_FILENO); /* it must offer nothing of the user's */
        dup2(stage->inherited, STDOUT_FILENO);
        dup2(stage->inherited, STDERR_FILENO);
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    scoped_fd int end = ready[0];
    return stage->process > 0 && TEMP_FAILURE_RETRY(read(end, &(char){ 0 }, 1)) == 0;
}

static int start_listener(const struct stage *stage, const struct listener *kind,
                          uint16_t *ret_port)
{
    scoped_free char *path = kind->path ? stage_expand(stage, kind->path) : NULL;
    struct address at = path ? address_unix(path) : address_loopback(kind->family, 0);
    scoped_fd int fd = socket(kind->family, kind->type | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, &at.any, at.len) < 0 || getsockname(fd, &at.any, &at.len) < 0 ||
        (kind->type == SOCK_STREAM && listen(fd, 8) < 0))
        return -1;
    *ret_port = ntohs(kind->family == AF_INET6 ? at.in6.sin6_port : at.in.sin_port);
    return move_fd(&fd);
}

static bool start_terminal(struct stage *stage)
{
    return openpty(&stage->terminal_master, &stage->terminal, NULL, NULL, NULL) == 0 &&
           fcntl(stage->terminal_master, F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(stage->terminal, F_SETFD, FD_CLOEXEC) == 0;
}

bool stage_set(struct stage *stage, struct error *err)
{
    stage->terminal = stage->terminal_master = -1;
    bool made = make_files(stage) && start_process(stage) && start_terminal(stage);
    /* A listener that cannot be had, as without IPv6, leaves its probes' controls to fail. */
    for (size_t i = 0; i < LISTENER_COUNT; i++) {
        stage->ports[i] = 0;
        stage->listeners[i] = made ? start_listener(stage, &listeners[i], &stage->ports[i]) : -1;
    }
    if (made)
        return true;
    error_set_errno(err, "escape_setup", "cannot make the canaries in %s", stage->root);
    return fail_hint(err, "check that there is room there, and that /dev/ptmx can be opened");
}

void stage_clear(struct stage *stage)
{
    if (stage->process > 0) {
        kill(stage->process, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(stage->process, NULL, 0));
    }
    stage->process = 0;
    close_fd(&stage->terminal);
    close_fd(&stage->terminal_master);
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        close_fd(&stage->listeners[i]);
}
