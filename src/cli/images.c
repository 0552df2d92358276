#include "cli/images.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <time.h>

#include "base/alloc.h"
#include "base/helper.h"
#include "base/text.h"
#include "base/tty/progress.h"
#include "cli/call.h"
#include "cli/report.h"
#include "cli/table.h"
#include "image/answer.h"
#include "image/store.h"

enum {
    SHORT_DIGEST = 12, /* hex digits */
};

static json_t *pull(const char *reference, bool refresh, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set_errno(err, "image_failed", "cannot make a pipe");
        return NULL;
    }
    scoped_fd int answer = ends[0];
    char *argv[] = { "cordon-image", (char *)reference, refresh ? "refresh" : NULL, NULL };
    progress_erase(); /* it has a line of its own */
    pid_t helper = helper_start(argv, &ends[1], 1, false, err);
    close(ends[1]);
    if (helper < 0)
        return NULL;
    json_t *details = image_await_answer(answer, err);
    waitpid(helper, NULL, 0);
    return details;
}

bool images_wanted(const struct error *err)
{
    return strcmp(err->code, IMAGE_WANTED) == 0 && text_after(err->message, IMAGE_WANTED_MESSAGE);
}

bool images_supply(struct error *err)
{
    scoped_json json_t *details = pull(text_after(err->message, IMAGE_WANTED_MESSAGE), false, err);
    return details != NULL;
}

static bool parse(const char *text, struct image_reference *ret, struct error *err)
{
    scoped_free char *here = getcwd(NULL, 0);
    return image_reference_parse(text, here ?: "/", getenv("HOME") ?: "/", ret, err);
}

static void report_digest(const json_t *details, bool json)
{
    scoped_buf struct buf line = { 0 };
    report_add_value(&line, json_object_get(details, "digest"));
    buf_add_text(&line, "\n");
    if (json)
        report_json(details);
    else
        report_text(buf_view(&line));
}

int command_image_pull(const struct args *args)
{
    struct error err;
    scoped_reference struct image_reference ref = { 0 };
    scoped_json json_t *details =
        parse(args->operands.items[0], &ref, &err) ? pull(ref.text, true, &err) : NULL;
    if (!details)
        return report_error(&err, args->json);
    report_digest(details, args->json);
    return 0;
}

/* A terminal gets as much as `image rm` needs. */
static void add_short_digest_cell(struct buf *out, const json_t *image)
{
    buf_printf(out, "%.*s", SHORT_DIGEST, image_digest_hex(json_get_string(image, "digest")));
}

static void add_created_cell(struct buf *out, const json_t *image)
{
    struct tm date;
    char day[sizeof "2000-01-01"] = "-";
    time_t created = (time_t)json_get_integer(image, "created");
    if (created && gmtime_r(&created, &date))
        strftime(day, sizeof day, "%F", &date);
    buf_add_text(out, day);
}

static void add_size_cell(struct buf *out, const json_t *image)
{
    buf_printf(out, "%lld MiB", (json_get_integer(image, "size") + (1 << 20) - 1) >> 20);
}

static void add_references_cell(struct buf *out, const json_t *image)
{
    report_add_list(out, json_object_get(image, "references"));
}

int command_image_list(const struct args *args)
{
    struct error err;
    scoped(dirs_free) struct dirs dirs = { 0 };
    if (!dirs_find(&dirs, &err))
        return report_error(&err, args->json);
    scoped_json json_t *images = image_list(&dirs);
    const struct column columns[] = {
        { "DIGEST", isatty(STDOUT_FILENO) ? add_short_digest_cell : NULL, "digest" },
        { "CREATED", add_created_cell, .spare = 2 },
        { "SIZE", add_size_cell, .spare = 1 },
        { "REFERENCES", add_references_cell, .fit = FIT_FOLD },
    };
    struct table table = TABLE(columns, "there are no images; `cordon image pull` unpacks one");
    table_report(&table, images, args->json);
    return 0;
}

/* By its digest or the start of that, or by a reference, even one whose file has gone. */
static bool is_called(const json_t *image, const char *name)
{
    struct error unheard;
    const char *start = text_after(name, "sha256:") ?: name;
    if (strlen(start) >= SHORT_DIGEST &&
        text_after(image_digest_hex(json_get_string(image, "digest")), start))
        return true;
    scoped_reference struct image_reference ref = { 0 };
    scoped_strv struct strv known = { 0 };
    return parse(name, &ref, &unheard) &&
           json_to_strv(json_object_get(image, "references"), &known) &&
           strv_contains(&known, ref.text);
}

static bool check_unused(const char *digest, struct error *err)
{
    scoped_json json_t *running = call_json(&(struct call){ "GET", NULL, "/v1/sandboxes" }, err);
    size_t i;
    const json_t *sandbox;
    json_array_foreach (running, i, sandbox) {
        if (!json_member_is(sandbox, "image", digest))
            continue;
        const char *name = json_get_string(sandbox, "name");
        error_set(err, "image_in_use", "%s is running in %s", name, digest);
        return fail_hint(err, "end it first, with `cordon stop %s`", name);
    }
    return running != NULL;
}

static bool remove_image(const char *name, bool json, struct error *err)
{
    scoped(dirs_free) struct dirs dirs = { 0 };
    scoped_fd int lock = dirs_find(&dirs, err) ? image_lock(&dirs, NULL, err) : -1;
    if (lock < 0)
        return false;
    scoped_json json_t *images = image_list(&dirs);
    size_t i;
    const json_t *image;
    json_array_foreach (images, i, image) {
        const char *digest = json_get_string(image, "digest");
        if (!is_called(image, name))
            continue;
        if (!check_unused(digest, err) || !image_remove(&dirs, digest, err))
            return false;
        report_digest(image, json);
        return true;
    }
    return image_not_found(err, name);
}

int command_image_rm(const struct args *args)
{
    int status = 0;
    strv_foreach (name, &args->operands) {
        struct error err;
        if (!remove_image(name, args->json, &err))
            status = report_error(&err, args->json);
    }
    return status;
}
