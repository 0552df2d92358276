/* Identities for clients outside any sandbox, and the bundle that verifies this node's. */
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/call.h"
#include "cli/commands.h"
#include "cli/report.h"

/* The members of an answer that --out saves. */
static const struct {
    const char *member, *name;
    mode_t mode;
} files[] = {
    { "key", "svid_key.pem", 0600 },
    { "certificate", "svid.pem", 0644 },
    { "token", "jwt_svid.token", 0600 },
    { "bundle", "svid_bundle.pem", 0644 },
};

static int refuse(const struct args *args, const char *message, const char *hint)
{
    struct error err;
    error_set(&err, "usage", "%s", message);
    error_set_hint(&err, "%s", hint);
    return report_error(&err, args->json);
}

static void print_member(const json_t *answer, const char *member, const char *end)
{
    scoped_buf struct buf text = { .secret = true };
    buf_printf(&text, "%s%s", json_get_string(answer, member) ?: "", end);
    report_text(buf_view(&text));
}

/* By way of a new file, so that a reader never sees a part, and no earlier mode or link is kept. */
static bool replace_file(const char *path, mode_t mode, const char *text)
{
    scoped_free char *draft = xasprintf("%s.%d.new", path, getpid());
    scoped_fd int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    if (file_write_fd(fd, text, strlen(text)) && rename(draft, path) == 0)
        return true;
    int cause = errno;
    unlink(draft);
    errno = cause;
    return false;
}

/* Each member that it saves is replaced by its file's path, under `files`. */
static bool save(json_t *answer, const char *dir, struct error *err)
{
    json_t *paths = json_object();
    json_object_set_new(answer, "files", paths);
    bool saved = file_make_dirs(dir, 0700);
    for (size_t i = 0; saved && i < ARRAY_LEN(files); i++) {
        const char *text = json_get_string(answer, files[i].member);
        if (!text)
            continue;
        scoped_free char *path = path_join(dir, files[i].name);
        json_object_set_new(paths, files[i].member, json_from_bytes(path));
        saved = replace_file(path, files[i].mode, text);
        json_object_del(answer, files[i].member);
    }
    if (saved)
        return true;
    error_set_errno(err, "output_failed", "cannot write the identity to %s", dir);
    return fail_hint(err, "name a folder that you can write to");
}

int command_identity_issue(const struct args *args)
{
    if (args->jwt && args->audiences.len == 0)
        return refuse(args, "a token must say whom it is for",
                      "add --audience with the name or ID of the sandbox to be called");
    if (!args->jwt && args->audiences.len > 0)
        return refuse(args, "a certificate has no audience", "add --jwt, or leave --audience out");
    if (args->out && !args->out[0])
        return refuse(args, "--out is empty", "name a folder");
    struct error err;
    scoped_json json_t *request =
        json_pack("{s:o, s:o*, s:o*}", "name", json_escaped(args->operands.items[0]), "ttl",
                  args->ttl ? json_escaped(args->ttl) : NULL, "audience",
                  args->jwt ? json_from_strv(&args->audiences) : NULL);
    scoped_json json_t *answer =
        call_json(&(struct call){ "POST", NULL, "/v1/identities", request }, &err);
    if (!answer || (args->out && !save(answer, args->out, &err)))
        return report_error(&err, args->json);
    if (args->json) {
        report_json(answer);
    } else if (args->out || args->jwt) {
        print_member(answer, args->out ? "id" : "token", "\n");
    } else {
        print_member(answer, "certificate", "");
        print_member(answer, "key", "");
    }
    return EXIT_SUCCESS;
}

int command_identity_bundle(const struct args *args)
{
    bool pem = args->format && strcasecmp(args->format, "pem") == 0;
    if (args->format && !pem && strcasecmp(args->format, "spiffe") != 0)
        return refuse(args, "a bundle has no such format", "use --format spiffe or --format pem");
    if (pem && args->json)
        return refuse(args, "PEM is not JSON", "leave out --json or --format");
    struct error err;
    scoped_json json_t *answer =
        call_json(&(struct call){ "GET", NULL, "/v1/identity/bundle" }, &err);
    if (!answer)
        return report_error(&err, args->json);
    if (pem)
        print_member(answer, "pem", "");
    else if (args->json)
        report_json(json_object_get(answer, "bundle"));
    else
        report_json_indented(json_object_get(answer, "bundle"));
    return EXIT_SUCCESS;
}
