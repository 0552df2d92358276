#include "image/answer.h"

#include "base/file.h"
#include "base/wire.h"

enum {
    MAX_ANSWER = 16 << 20,
};

int image_answer(const json_t *result, const struct error *err)
{
    scoped_buf struct buf text = { 0 };
    scoped_json json_t *failure = result ? NULL : json_pack("{s:o}", "error", json_from_error(err));
    json_write(&text, result ?: failure);
    return file_write_fd(IMAGE_ANSWER_FD, text.data, text.len) && result ? EXIT_SUCCESS
                                                                         : EXIT_FAILURE;
}

json_t *image_await_answer(int fd, struct error *err)
{
    scoped_buf struct buf text = { 0 };
    scoped_json json_t *answer =
        file_read_fd(fd, MAX_ANSWER, &text) && text.len ? json_parse(buf_view(&text), err) : NULL;
    if (!json_is_object(answer)) {
        error_set(err, "image_failed", "the image's unpacker ended without an answer");
        error_set_hint(err, "nothing was kept, so try again; if it recurs, distrust the image");
        return NULL;
    }
    if (!json_object_get(answer, "error"))
        return move_ptr(&answer);
    json_to_error(json_object_get(answer, "error"), err);
    return NULL;
}
