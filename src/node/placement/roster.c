#include "node/placement/roster.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wire.h"
#include "compiler/compile.h"
#include "compiler/settings.h"
#include "policy/tree.h"

static const char *const builtins[] = { "container", "microvm", "kubernetes" };

char *roster_path(const struct node *node, const char *name, const char *leaf)
{
    return xasprintf("%s/" STATE_DRIVERS "/%s/%s", node->dirs.state, name, leaf);
}

/* One that is nowhere is said to be missing from Cordon's own directory. */
static char *locate(const char *program)
{
    scoped_free char *sibling = file_sibling_program(program);
    if (sibling && access(sibling, X_OK) == 0)
        return move_ptr(&sibling);
    return file_find_program(program, DRIVER_PATH) ?: move_ptr(&sibling) ?: xstrdup(program);
}

static json_t *define(const char *name, const json_t *written, bool builtin)
{
    json_t *driver = json_pack("{s:s, s:b, s:o, s:{}, s:{}}", "name", name, "builtin",
                               builtin && !json_object_get(written, "command"), "command",
                               builtin ? json_pack("[s+]", "cordon-driver-", name) : json_array(),
                               "options", "env");
    if (json_get_bool(driver, "builtin") && strcmp(name, "kubernetes") == 0)
        json_object_set_new(driver, "trusted_with_secrets", json_true());
    json_object_update_new(driver, json_deep_copy(written));
    json_t *command = json_object_get(driver, "command");
    if (json_array_size(command) > 0) {
        scoped_free char *program = locate(json_string_value(json_array_get(command, 0)));
        json_array_set_new(command, 0, json_from_bytes(program));
    }
    return driver;
}

/* The escape suite has a node of its own, and leaves it the driver that is being tried. */
static void add_on_trial(const struct node *node, json_t *drivers)
{
    struct error unheard;
    scoped_buf struct buf text = { .secret = true };
    scoped_free char *path = path_join(node->dirs.state, STATE_TRIAL);
    json_t *driver = file_read(AT_FDCWD, path, TREE_MAX_BYTES, &text)
                         ? json_parse(buf_view(&text), &unheard)
                         : NULL;
    json_object_set_new(driver, "on_trial", json_true());
    json_object_set_new(drivers, json_get_string(driver, "name"), driver);
}

json_t *roster_load(const struct node *node, struct error *err)
{
    const char *name;
    const json_t *entry;
    scoped_json json_t *settings = settings_load(&node->dirs, NULL, err);
    if (!settings)
        return NULL;
    json_t *written = json_object_get(settings, "drivers"), *drivers = json_object();
    for (size_t i = 0; i < ARRAY_LEN(builtins); i++)
        json_object_set_new(drivers, builtins[i],
                            define(builtins[i], json_object_get(written, builtins[i]), true));
    json_object_foreach (written, name, entry)
        if (!json_object_get(drivers, name))
            json_object_set_new(drivers, name, define(name, entry, false));
    add_on_trial(node, drivers);
    return drivers;
}

json_t *roster_find(const struct node *node, const char *name, struct error *err)
{
    scoped_json json_t *drivers = roster_load(node, err);
    json_t *driver = json_object_get(drivers, name);
    if (json_array_size(json_object_get(driver, "command")) > 0)
        return json_incref(driver);
    if (driver) {
        error_set(err, "driver_unknown", "node.yaml gives the driver %s no command", name);
        error_set_hint(err, "add `command: [/path/to/program]` to it");
    } else if (drivers) {
        error_set(err, "driver_unknown", "there is no driver named '%.100s'", name);
        error_set_hint(err, "`cordon driver list` lists them, and node.yaml adds one");
    }
    return NULL;
}

json_t *roster_credential(const struct node *node, const json_t *driver, struct error *err)
{
    size_t i, j;
    json_t *secret, *variable;
    const char *provider = json_get_string(driver, "provider");
    if (!provider)
        return json_incref(json_object_get(driver, "credential")) ?: json_null();
    if (!provider_is_usable(node->providers, provider, err))
        return NULL;
    json_t *credential = json_object();
    json_array_foreach (json_object_get(json_object_get(node->providers, provider), "secrets"), i,
                        secret)
        json_array_foreach (json_object_get(secret, "variables"), j, variable)
            json_object_set(credential, json_string_value(variable),
                            json_object_get(secret, "value"));
    return credential;
}

void roster_add_programs(const json_t *driver, struct strv *ret)
{
    struct stat st;
    scoped_strv struct strv command = { 0 };
    (void)!json_to_strv(json_object_get(driver, "command"), &command);
    for (size_t i = 0; i < command.len; i++) {
        const char *word = command.items[i];
        if (i == 0 || (word[0] == '/' && stat(word, &st) == 0 && S_ISREG(st.st_mode)))
            strv_add(ret, word);
    }
}

void roster_add_all_programs(const json_t *settings, struct strv *ret)
{
    const char *name;
    const json_t *written;
    json_object_foreach (json_object_get(settings, "drivers"), name, written) {
        scoped_json json_t *driver = define(name, written, false);
        roster_add_programs(driver, ret);
    }
}

bool roster_check_trusted_among(const json_t *drivers, const char *name, struct error *err)
{
    if (json_get_bool(json_object_get(drivers, name), "trusted_with_secrets"))
        return true;
    error_set(err, "driver_untrusted",
              "the driver %s runs the supervisor in its place, and is not trusted with secrets",
              name);
    return fail_hint(err, "if your keys may go there, add `trusted_with_secrets: true` to it in "
                          "node.yaml");
}

bool roster_check_trusted(const struct node *node, const char *driver, struct error *err)
{
    scoped_json json_t *drivers = roster_load(node, err);
    return drivers && roster_check_trusted_among(drivers, driver, err);
}
