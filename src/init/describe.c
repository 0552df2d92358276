#include "init/describe.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "init/known.h"

enum {
    MAX_CMDLINE = 8 << 20, /* the kernel allows 6 MiB */
    MAX_NESTING = 3,       /* the loader runs a shell that runs a script */
    MAX_OPERANDS = 16,     /* that could be the script */
    MAX_SCRIPT_AT = 12,    /* each of the kernel's five levels of #! adds two arguments at most */
};

static bool read_proc(const struct call *call, const char *name, size_t limit, struct buf *out)
{
    char path[32];
    snprintf(path, sizeof path, "%d/%s", call->thread, name);
    return file_read(call->init->proc, path, limit, out);
}

static char *pin_link(const struct call *call, const char *name, struct spot *ret)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%d/%s", call->thread, name);
    ret->fd = openat(call->init->proc, path, O_PATH | O_CLOEXEC);
    if (ret->fd < 0 || fstat(ret->fd, &ret->st) < 0 || spot_path(call, ret, path) != 0)
        return NULL;
    snprintf(ret->name, sizeof ret->name, "%.*s", NAME_MAX, path_name(path));
    return xstrdup(path);
}

/* The path that execve(2) was given, in the kernel's own copy (getauxval(3)). */
static bool read_invoked(const struct call *call, char ret[PATH_MAX])
{
    scoped_buf struct buf auxv = { 0 };
    if (!read_proc(call, "auxv", PATH_MAX, &auxv))
        return false;
    struct cursor in = buf_view(&auxv);
    for (Elf64_auxv_t entry; cursor_copy(&in, &entry, sizeof entry);)
        if (entry.a_type == AT_EXECFN)
            return call_read_path(call, entry.a_un.a_val, ret) == 0;
    return false;
}

static bool find_file(const struct call *call, const char *path, struct spot *ret)
{
    scoped_free char *scratch = xstrdup(path);
    return locate(call, AT_FDCWD, scratch, AT_SYMLINK_FOLLOW, ret) == 0 && spot_exists(ret) &&
           S_ISREG(ret->st.st_mode);
}

static void add_alias(struct description *description, const char *name, size_t first)
{
    struct command_alias alias = { xstrdup(name), first };
    buf_add(&description->aliases, &alias, sizeof alias);
}

static void add_operands(const struct call *call, struct description *description, size_t from,
                         bool loader, unsigned depth);

/* `file` runs with the arguments from `first` on. */
static void add_file(const struct call *call, struct description *description,
                     const struct spot *file, size_t first, unsigned depth)
{
    char path[PATH_MAX];
    scoped_strv struct strv names = { 0 };
    if (spot_path(call, file, path) == 0) {
        add_alias(description, path, first);
        strv_add(&names, path_name(path));
    }
    known_identify(call->init->known, call, file, &names);

    bool interprets = false, loader = false, multicall = false;
    strv_foreach (name, &names) {
        add_alias(description, name, first);
        interprets |= known_is_interpreter(name);
        loader |= strcmp(name, KNOWN_LOADER) == 0;
        multicall |= known_is_multicall(name);
    }
    if (multicall && first < description->argv.len) {
        char **argv = description->argv.items;
        add_alias(description, argv[first], first + 1);
        interprets |= known_is_interpreter(path_name(argv[first - 1]));
        first += known_is_interpreter(argv[first]);
        interprets |= known_is_interpreter(argv[first - 1]);
    }
    if (interprets && depth < MAX_NESTING)
        add_operands(call, description, first, loader, depth + 1);
}

/* The module of `python -mpip` or `-Impip`, or NULL. The letters are Python's options that take no
 * value. */
static const char *joined_module(const char *option)
{
    const char *letter = option + 1 + strspn(option + 1, "bBdEiIOPqRsSuvx");
    return letter[0] == 'm' && letter[1] ? letter + 1 : NULL;
}

/* The script is the first operand, but one that follows an option may be that option's value. */
static void add_operands(const struct call *call, struct description *description, size_t from,
                         bool loader, unsigned depth)
{
    const struct strv *argv = &description->argv;
    const char *option = NULL, *loaded_as = NULL;
    for (size_t i = from, tried = 0; i < argv->len && tried < MAX_OPERANDS; i++) {
        const char *word = argv->items[i];
        if (word[0] == '-' || word[0] == '+') {
            if (joined_module(word))
                add_alias(description, joined_module(word), i + 1);
            option = word;
            continue;
        }
        tried++;
        scoped_spot struct spot file = NO_SPOT;
        bool exists = find_file(call, word, &file);
        /* The loader and `python -m` may find it elsewhere. */
        if (exists || loader || (option && option[1] != '-' && text_ends_with(option, "m")))
            add_alias(description, word, i + 1);
        if (exists)
            add_file(call, description, &file, i + 1, depth);
        if (loaded_as)
            add_alias(description, loaded_as, i + 1);
        if (!option)
            return;
        if (loader && strcmp(option, "--argv0") == 0)
            loaded_as = word;
        option = NULL;
    }
}

/* For a script, the kernel puts the interpreter and its option first, and then the path that it was
 * given in place of argv[0] (execve(2)). */
static void add_invoked(const struct call *call, struct description *description,
                        const char *invoked, const struct spot *program)
{
    const struct strv *argv = &description->argv;
    scoped_spot struct spot file = NO_SPOT;
    size_t at = 1;
    while (at < argv->len && at < MAX_SCRIPT_AT && strcmp(argv->items[at], invoked) != 0)
        at++;
    bool named = at < argv->len && at < MAX_SCRIPT_AT;
    bool exists = named && find_file(call, invoked, &file);
    bool itself =
        exists && file.st.st_dev == program->st.st_dev && file.st.st_ino == program->st.st_ino;
    bool script = named && !itself;
    add_alias(description, invoked, script ? at + 1 : 1);
    if (script && exists)
        add_file(call, description, &file, at + 1, 1);
}

bool describe_exec(const struct call *call, struct description *ret)
{
    char invoked[PATH_MAX];
    scoped_spot struct spot program = NO_SPOT;
    scoped_spot struct spot workdir = NO_SPOT;
    ret->program = pin_link(call, "exe", &program);
    ret->workdir = pin_link(call, "cwd", &workdir);
    if (!ret->program || !ret->workdir || !read_proc(call, "cmdline", MAX_CMDLINE, &ret->cmdline) ||
        !read_invoked(call, invoked))
        return false;
    struct cursor in = buf_view(&ret->cmdline);
    for (const char *word; cursor_string(&in, &word);)
        strv_add(&ret->argv, word);
    if (ret->argv.len == 0 || !cursor_empty(&in))
        return false;
    add_invoked(call, ret, invoked, &program);
    add_file(call, ret, &program, 1, 0);
    return true;
}

struct command description_command(const struct description *description)
{
    return (struct command){ description->program, &description->argv, description->workdir,
                             (const void *)description->aliases.data,
                             description->aliases.len / sizeof(struct command_alias) };
}

bool description_still_holds(const struct call *call, const struct description *description)
{
    scoped_buf struct buf now = { 0 };
    return read_proc(call, "cmdline", MAX_CMDLINE, &now) &&
           cursor_equal(buf_view(&now), buf_view(&description->cmdline));
}

void description_free(struct description *description)
{
    struct command command = description_command(description);
    for (size_t i = 0; i < command.alias_count; i++)
        free(command.aliases[i].name);
    free(description->program);
    free(description->workdir);
    buf_free(&description->cmdline);
    strv_free(&description->argv);
    buf_free(&description->aliases);
}
