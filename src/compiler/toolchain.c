/* Finds the installations that a command needs and grants them read-only: the command's own, its
 * interpreter's, and those of the toolchains on its PATH, which make or a shell may call on. */
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "compiler/compilation.h"

enum {
    MAX_INTERPRETERS = 4, /* as in the kernel */
    SHEBANG_BYTES = 256,
    MAX_PATH_ENTRIES = 256,
};

#define SHIM_PARTS WORDS("bin", "libexec", "shims", "versions", "version", "plugins")

/* A version manager may keep credentials and caches beside its programs, so only `parts` are given.
 * A part that ends in a slash holds installations, of which only the one in use is. */
static const struct manager {
    const char *variable, *root; /* the root is the variable's value, or else this in the home */
    const char *const *parts;
    const char *const *passed; /* the variables that its programs need inside */
    bool with_next;            /* whether its programs hand over to the next row's */
} managers[] = {
    { "NVM_DIR", ".nvm", WORDS("versions/node/") },
    { "PYENV_ROOT", ".pyenv", WORDS("."), WORDS("PYENV_ROOT", "PYENV_VERSION") },
    { "CARGO_HOME", ".cargo", WORDS("bin"), .with_next = true },
    { "RUSTUP_HOME", ".rustup", WORDS("."), WORDS("RUSTUP_HOME", "RUSTUP_TOOLCHAIN") },
    { NULL, ".rbenv", SHIM_PARTS },
    { NULL, ".nodenv", SHIM_PARTS },
    { NULL, ".goenv", SHIM_PARTS },
    { NULL, ".asdf", WORDS("bin", "lib", "shims", "installs", "plugins", "../.tool-versions") },
    { NULL, ".volta", WORDS("bin", "tools") },
    { NULL, ".bun", WORDS("bin", "install/global") },
    { NULL, ".deno", WORDS("bin") },
    { NULL, "go", WORDS("bin") },
    { NULL, ".sdkman", WORDS("candidates/") },
    { NULL, ".local/share/mise", WORDS("installs/") },
    { NULL, ".local/share/fnm", WORDS("node-versions/") },
    { NULL, "/home/linuxbrew/.linuxbrew",
      WORDS("bin", "sbin", "lib", "opt", "Cellar", "share", "include") },
    { NULL, "/nix", WORDS("store") },
};

/* What marks PREFIX, wherever it is, as a toolchain, when PREFIX/bin is on the PATH. */
static const char *const toolchain_marks[] = {
    "pyvenv.cfg", "conda-meta",  "bin/python3", "include/node",
    "pkg/tool",   "lib/rustlib", "lib/jvm.cfg",
};

/* Variables that name a prefix, and mean the same inside if that is granted. */
static const char *const prefix_variables[] = { "VIRTUAL_ENV", "CONDA_PREFIX", "GOROOT",
                                                "JAVA_HOME" };

/* A prefix with one of these is more than an installation, and gives only its usual directories. */
static const char *const private_marks[] = {
    ".git",      ".env",        ".netrc",           ".npmrc",           ".condarc",  "pip.conf",
    "etc/npmrc", "credentials", "credentials.toml", "credentials.json", "auth.json", "config.json",
};
static const char *const usual_parts[] = {
    "bin", "sbin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg",
};

/* Directories that many programs share, in the home or from the root. */
static const char *const shared_dirs[] = {
    ".local", ".local/share", ".local/state", ".config", ".cache", "/opt",  "/srv",
    "/var",   "/var/lib",     "/run",         "/mnt",    "/media", "/snap",
};

/* What a script in the project may ask for by name. Versions may follow, as in python3.13. */
static const char *const interpreters[] = {
    "python", "node", "deno", "bun", "ruby", "perl", "php", "lua", "bash", "zsh", "fish", "uv",
};

static bool exists(const char *dir, const char *name)
{
    scoped_free char *path = path_join(dir, name);
    return access(path, F_OK) == 0;
}

static bool has_any(const char *dir, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (exists(dir, names[i]))
            return true;
    return false;
}

static bool is_visible(const struct compilation *c, const char *path)
{
    return file_policy_access(&c->files, path) != FILE_HIDDEN;
}

static bool is_too_wide(const struct compilation *c, const char *real)
{
    const char *in_home = path_below(real, c->files.home) ?: real;
    for (size_t i = 0; i < ARRAY_LEN(shared_dirs); i++)
        if (strcmp(in_home, shared_dirs[i]) == 0)
            return true;
    return path_within(c->files.home, real) || path_within(c->repository.root, real) ||
           file_policy_is_private(&c->files, real);
}

/* Every grant of this file is made here. */
static void grant(struct compilation *c, const char *dir, const char *name)
{
    scoped_free char *path = path_clean(dir, name);
    if (strv_contains(&c->files.read_only, path) && !strstr(name, ".."))
        return; /* a PATH often has several parts of one installation */
    scoped_trail struct trail trail = resolve(&c->resolver, dir, name);
    if (!(S_ISDIR(trail.st.st_mode) || S_ISREG(trail.st.st_mode)) || grants_tainted(c, &trail) ||
        is_too_wide(c, trail.real))
        return;
    strv_foreach (own, &c->own_dirs)
        if (path_within(trail.real, own))
            return;
    if (!is_visible(c, trail.real))
        strv_add(&c->files.read_only, trail.real);
    grants_keep_links(c, &trail);
}

static void pass_variable(struct compilation *c, const char *name)
{
    const char *value = caller_variable(c, name);
    if (value)
        strv_add_owned(&c->out->env, xasprintf("%s=%s", name, value));
}

static char *manager_root(const struct compilation *c, const struct manager *manager,
                          const char *home)
{
    const char *given = manager->variable ? caller_variable(c, manager->variable) : NULL;
    return given && given[0] == '/' ? path_clean("/", given) : path_join(home, manager->root);
}

static void grant_parts(struct compilation *c, const struct manager *manager, const char *root,
                        const char *used)
{
    for (const char *const *part = manager->parts; *part; part++) {
        const char *rest = text_after(used, *part);
        if (!text_ends_with(*part, "/")) {
            grant(c, root, *part);
        } else if (rest) {
            scoped_free char *one = xstrndup(used, strlen(*part) + strcspn(rest, "/"));
            grant(c, root, one);
        }
    }
    for (const char *const *name = manager->passed; name && *name; name++)
        pass_variable(c, *name);
    if (manager->with_next) {
        scoped_free char *next = manager_root(c, manager + 1, c->given_home);
        grant_parts(c, manager + 1, next, "");
    }
}

/* Whether the clean `path` belongs to a version manager, which is then granted. */
static bool grant_manager(struct compilation *c, const char *path)
{
    const char *home = path_within(path, c->given_home) ? c->given_home : c->files.home;
    const char *in_home = path_below(path, home) ?: path;
    for (const struct manager *row = managers; row < managers + ARRAY_LEN(managers); row++) {
        bool moved = row->variable && caller_variable(c, row->variable);
        if (!moved && !path_within(in_home, row->root))
            continue;
        scoped_free char *root = manager_root(c, row, home);
        const char *used = path_below(path, root);
        if (used) {
            grant_parts(c, row, root, used);
            return true;
        }
    }
    return false;
}

/* ~/.NAME and ~/.config/NAME are where a tool keeps its login, under a name of its own choosing. */
static bool is_settings_dir(const struct compilation *c, const char *prefix)
{
    const char *in_home = path_below(prefix, c->files.home) ?: "";
    const char *name = text_after(in_home, ".config/") ?: text_after(in_home, ".");
    return name && !strchr(name, '/') &&
           !has_any(prefix, toolchain_marks, ARRAY_LEN(toolchain_marks));
}

static void grant_prefix(struct compilation *c, const char *prefix)
{
    if (is_visible(c, prefix) || is_too_wide(c, prefix))
        return;
    if (!is_settings_dir(c, prefix) && !has_any(prefix, private_marks, ARRAY_LEN(private_marks)))
        grant(c, prefix, ".");
    else
        for (size_t i = 0; i < ARRAY_LEN(usual_parts); i++)
            grant(c, prefix, usual_parts[i]);
}

/* PREFIX for a real PREFIX/bin, or NULL. */
static char *prefix_of(const char *dir)
{
    const char *name = path_name(dir);
    return strcmp(name, "bin") == 0 || strcmp(name, "sbin") == 0 ? path_parent(dir) : NULL;
}

/* A virtual environment's python is a link to its base. In the project it may have been planted, so
 * it is believed only if it ends at an interpreter with a standard library of its own. */
static void grant_base_python(struct compilation *c, const struct trail *python)
{
    const char *name = path_name(python->real);
    scoped_free char *dir = path_parent(python->real);
    scoped_free char *prefix = prefix_of(dir);
    if (!prefix || !S_ISREG(python->st.st_mode) || !text_after(name, "python") ||
        grants_exposed(c, prefix))
        return;
    scoped_free char *library = xasprintf("lib/%s/os.py", name);
    if (!is_visible(c, prefix) && !exists(prefix, library))
        return;
    grant_prefix(c, prefix);
    grants_keep_links(c, python);
}

static void grant_python_of(struct compilation *c, const char *dir, const char *name)
{
    scoped_trail struct trail python = resolve(&c->resolver, dir, name);
    grant_base_python(c, &python);
}

/* A directory of programs, as the PATH spells it. */
static void grant_toolchain(struct compilation *c, const char *entry)
{
    scoped_free char *dir = path_clean(c->files.workdir, entry);
    if (grants_exposed(c, dir)) {
        grant_python_of(c, dir, "python3");
        return;
    }
    bool managed = grant_manager(c, dir);
    if (!managed && is_visible(c, dir))
        return;
    scoped_trail struct trail trail = resolve(&c->resolver, "/", dir);
    if (!S_ISDIR(trail.st.st_mode) || grants_planted_link(c, &trail))
        return;
    scoped_free char *prefix = prefix_of(trail.real);
    if (!managed && !(trail.links.len > 0 && grant_manager(c, trail.real)) && prefix &&
        !is_too_wide(c, prefix) && has_any(prefix, toolchain_marks, ARRAY_LEN(toolchain_marks))) {
        grant_prefix(c, prefix);
        grant_python_of(c, trail.real, "python3");
    }
    if (is_visible(c, trail.real))
        grants_keep_links(c, &trail);
}

/* The installation around the real path of a program, and failing that the program alone. */
static void grant_installation(struct compilation *c, const char *real)
{
    if (grant_manager(c, real) && is_visible(c, real))
        return;
    scoped_free char *dir = path_parent(real);
    scoped_free char *prefix = prefix_of(dir);
    const char *modules = strstr(real, "/node_modules/"), *in_opt = path_below(dir, "/opt");
    if (modules) {
        scoped_free char *packages = xstrndup(real, (size_t)(modules - real));
        grant(c, packages[0] ? packages : "/", "node_modules");
    } else if (prefix && strcmp(path_below(prefix, c->files.home) ?: "", ".local") == 0) {
        grant(c, prefix, "lib"); /* where `pip install --user` puts a script's packages */
    } else if (prefix) {
        grant_prefix(c, prefix);
        if (is_visible(c, dir))
            grant_python_of(c, dir, "python3");
    } else if (in_opt) {
        scoped_free char *package = xstrndup(real, (size_t)(in_opt - dir) + strcspn(in_opt, "/"));
        grant_prefix(c, package);
    }
    grant(c, "/", real);
}

/* As execvp(3) would find it, or NULL. */
static char *find_program(const struct compilation *c, const struct strv *search, const char *name)
{
    if (strchr(name, '/'))
        return path_join(c->files.workdir, name);
    strv_foreach (entry, search) {
        scoped_free char *dir = path_join(c->files.workdir, entry);
        scoped_free char *path = path_join(dir, name);
        struct stat st;
        if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && (st.st_mode & 0111))
            return move_ptr(&path);
    }
    return NULL;
}

/* The program that a script's first line names, looking through env(1); or NULL. */
static char *read_interpreter(const char *script)
{
    char line[SHEBANG_BYTES + 1] = "";
    scoped_fd int fd = open(script, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || read(fd, line, SHEBANG_BYTES) < 0 || !text_after(line, "#!"))
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    char *rest, *word = strtok_r(line + 2, " \t", &rest);
    if (word && strcmp(path_name(word), "env") == 0)
        while ((word = strtok_r(NULL, " \t", &rest)) && (word[0] == '-' || strchr(word, '=')))
            continue;
    return word ? xstrdup(word) : NULL;
}

static bool is_interpreter_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(interpreters); i++) {
        const char *version = text_after(name, interpreters[i]);
        if (version && !version[strspn(version, "0123456789.")])
            return true;
    }
    return false;
}

/* `trusted` is false if a workload could have chosen `name`. */
static void grant_program(struct compilation *c, const struct strv *search, const char *name,
                          bool trusted, unsigned depth)
{
    scoped_free char *path = find_program(c, search, name);
    if (!path)
        return;
    scoped_trail struct trail trail = resolve(&c->resolver, "/", path);
    if (!S_ISREG(trail.st.st_mode) || !(trail.st.st_mode & 0111))
        return;

    trusted = (trusted || is_interpreter_name(name)) && !grants_tainted(c, &trail);
    if (trusted) {
        /* A virtual environment is known by where its python's link is, not where it leads. */
        scoped_free char *dir = path_parent(path);
        if (trail.leaf && exists(dir, "../pyvenv.cfg"))
            grant_toolchain(c, dir);
        if (!is_visible(c, trail.real))
            grant_installation(c, trail.real);
        grants_keep_links(c, &trail);
    } else {
        grant_base_python(c, &trail);
    }

    if (!is_visible(c, trail.real)) {
        if (depth == 0 && grants_planted_link(c, &trail))
            caller_notice(c,
                          "%s is a link from the project to %s; list that in read_only to run it",
                          name, trail.real);
        return;
    }
    scoped_free char *interpreter = depth < MAX_INTERPRETERS ? read_interpreter(trail.real) : NULL;
    if (interpreter)
        grant_program(c, search, interpreter, trusted, depth + 1);
}

static void grant_named_prefixes(struct compilation *c)
{
    for (size_t i = 0; i < ARRAY_LEN(prefix_variables); i++) {
        const char *prefix = caller_variable(c, prefix_variables[i]);
        if (!prefix || prefix[0] != '/')
            continue;
        scoped_free char *dir = path_join(prefix, "bin");
        grant_toolchain(c, dir);
        scoped_trail struct trail trail = resolve(&c->resolver, "/", dir);
        if (is_visible(c, trail.real))
            pass_variable(c, prefix_variables[i]);
    }
}

void toolchain_grant(struct compilation *c)
{
    scoped_strv struct strv search = { 0 };
    scoped_free char *entries = xstrdup(c->search_path);
    for (char *rest = entries, *entry;
         search.len < MAX_PATH_ENTRIES && (entry = strsep(&rest, ":"));)
        if (!strv_contains(&search, entry))
            strv_add(&search, entry);

    strv_foreach (entry, &search)
        grant_toolchain(c, entry);
    grant_named_prefixes(c);
    grant_python_of(c, c->repository.root, ".venv/bin/python3");
    if (c->program)
        grant_program(c, &search, c->program, true, 0);
    strv_sort_unique(&c->out->env);
}
