#include "supervisor/ends.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    CHUNK = 64 << 10,
    MAX_LAST_CHUNKS = 64, /* more than a pipe holds: a process left behind may go on writing */
};

/* The terminal */

/* `git diff | cordon run -- less` needs the keyboard, but in `cat | cordon run -- sort` it is
 * cat's. So it is taken only once the process has shown something, and asks. */
static void check_for_prompt(evutil_socket_t fd, short what, void *arg)
{
    struct ends *ends = arg;
    if (!terminal_is_asking(ends->fds[END_TERMINAL_PEEK]))
        return;
    ends->handlers->keys_wanted(ends->owner);
    loop_drop(&ends->prompt_check);
}

bool ends_read_modes(const struct ends *ends, struct terminal_modes *ret)
{
    *ret = ends->far_modes;
    return ends->terminal_is_far || terminal_read_modes(ends->fds[END_TERMINAL], ret);
}

void ends_type(const struct ends *ends, struct cursor keys)
{
    (void)!write(ends->fds[END_TERMINAL], keys.data, keys.len);
}

/* Output */

/* NULL for an end that is no output. */
static struct output *output_at(struct ends *ends, enum spawn_end end)
{
    for (size_t i = 0; i < ARRAY_LEN(ends->outputs); i++)
        if (ends->outputs[i].end == end)
            return &ends->outputs[i];
    return NULL;
}

static void close_output(struct output *output)
{
    loop_drop(&output->readable);
    /* Closing a terminal's master would hang it up, and it may yet be opened again. */
    if (output->end != END_TERMINAL)
        close_fd(&output->ends->fds[output->end]);
}

void ends_close_output(struct ends *ends, enum spawn_end end)
{
    close_output(output_at(ends, end));
}

void ends_apply_back_pressure(struct ends *ends)
{
    bool full = ends->handlers->is_full(ends->owner);
    for (size_t i = 0; full != ends->paused && i < ARRAY_LEN(ends->outputs); i++) {
        struct event *readable = ends->outputs[i].readable;
        if (readable && full)
            event_del(readable);
        else if (readable)
            event_add(readable, NULL);
    }
    ends->paused = full;
}

static void pass_bytes(const struct output *output, struct cursor bytes)
{
    output->ends->handlers->output(output->ends->owner, output->type, bytes);
}

/* False when there is no more for now. */
static bool pass_output(struct output *output)
{
    static char chunk[CHUNK];
    ssize_t got = output->readable ? read(output->ends->fds[output->end], chunk, CHUNK) : 0;
    if (got > 0)
        pass_bytes(output, (struct cursor){ chunk, (size_t)got });
    else if (got == 0 || errno != EAGAIN)
        close_output(output);
    return got > 0;
}

static void on_output(evutil_socket_t fd, short what, void *arg)
{
    struct output *output = arg;
    struct event *prompt_check = output->ends->prompt_check;
    pass_output(output);
    if (prompt_check && output->end == END_TERMINAL)
        event_add(prompt_check, &(struct timeval){ 0, TERMINAL_PROMPT_PAUSE_US });
    ends_apply_back_pressure(output->ends);
}

void ends_read_terminal(struct ends *ends)
{
    on_output(-1, 0, output_at(ends, END_TERMINAL));
}

static void watch_output(struct output *output)
{
    struct ends *ends = output->ends;
    output->readable =
        loop_event(ends->loop, ends->fds[output->end], EV_READ | EV_PERSIST, on_output, output);
    event_add(output->readable, NULL);
}

void ends_drain_output(struct ends *ends, enum spawn_end end, struct cursor rest)
{
    struct output *output = output_at(ends, end);
    if (!output)
        return;
    for (int chunks = 0; chunks < MAX_LAST_CHUNKS && pass_output(output);)
        chunks++;
    for (struct cursor chunk;
         output->readable && rest.len > 0 && cursor_slice(&rest, MIN(rest.len, CHUNK), &chunk);)
        pass_bytes(output, chunk);
    close_output(output);
}

void ends_drain(struct ends *ends)
{
    for (size_t i = 0; i < ARRAY_LEN(ends->outputs); i++)
        ends_drain_output(ends, ends->outputs[i].end, (struct cursor){ 0 });
}

void ends_begin_prelude(struct ends *ends, int output)
{
    ends->fds[END_STDERR] = output;
    watch_output(output_at(ends, END_STDERR));
}

void ends_end_prelude(struct ends *ends)
{
    ends_drain(ends);
    ends->paused = false;
}

/* Input */

void ends_close_input(struct ends *ends)
{
    loop_drop(&ends->input_writable);
    close_fd(&ends->fds[END_INPUT]);
}

void ends_pass_input(struct ends *ends)
{
    if (!ends->input_writable)
        return;
    int fd = event_get_fd(ends->input_writable);
    ssize_t wrote = ends->input.len > 0 ? write(fd, ends->input.data, ends->input.len) : 0;
    if (wrote < 0 && errno != EAGAIN) {
        ends_close_input(ends);
        return;
    }
    buf_consume(&ends->input, wrote < 0 ? 0 : (size_t)wrote);
    if (ends->input.len > 0) {
        event_add(ends->input_writable, NULL);
        return;
    }
    ends->handlers->input_written(ends->owner);
    if (ends->input_ended)
        ends_close_input(ends);
}

static void on_input_writable(evutil_socket_t fd, short what, void *ends)
{
    ends_pass_input(ends);
}

void ends_add_input(struct ends *ends, struct cursor bytes)
{
    buf_add(&ends->input, bytes.data, bytes.len);
    ends_pass_input(ends);
}

void ends_end_input(struct ends *ends)
{
    struct terminal_modes modes;
    if (!ends->input_is_terminal)
        ends->input_ended = true;
    else if (ends->input.len < STREAM_INPUT_WINDOW && ends_read_modes(ends, &modes))
        buf_add(&ends->input, &(char){ (char)modes.end_of_file }, 1);
    ends_pass_input(ends);
}

size_t ends_unread_input(const struct ends *ends)
{
    int in_pipe = 0;
    if (ends->fds[END_INPUT_PEEK] >= 0)
        ioctl(ends->fds[END_INPUT_PEEK], FIONREAD, &in_pipe);
    return (size_t)in_pipe + ends->input.len;
}

/* All of them */

void ends_init(struct ends *ends, struct event_base *loop, bool input_is_terminal,
               const struct ends_handlers *handlers, void *owner)
{
    *ends = (struct ends){
        .loop = loop,
        .handlers = handlers,
        .owner = owner,
        .input_is_terminal = input_is_terminal,
        .outputs = { { ends, END_STDOUT, STREAM_STDOUT },
                     { ends, END_STDERR, STREAM_STDERR },
                     { ends, END_TERMINAL, STREAM_TERMINAL } },
    };
    memset(ends->fds, -1, sizeof ends->fds);
}

void ends_open(struct ends *ends, uint32_t present, int *fds)
{
    for (size_t end = 0; end < END_COUNT; end++)
        if (present & (1U << end))
            ends->fds[end] = move_fd(fds++);
    for (size_t i = 0; i < ARRAY_LEN(ends->outputs); i++)
        if (ends->fds[ends->outputs[i].end] >= 0)
            watch_output(&ends->outputs[i]);
    int input = ends->fds[ends->input_is_terminal ? END_TERMINAL : END_INPUT];
    if (input >= 0)
        ends->input_writable = loop_event(ends->loop, input, EV_WRITE, on_input_writable, ends);
    if (ends->fds[END_TERMINAL_PEEK] >= 0)
        ends->prompt_check = loop_timer(ends->loop, check_for_prompt, ends);
}

void ends_close(struct ends *ends)
{
    ends_close_input(ends);
    loop_drop(&ends->prompt_check);
    for (size_t i = 0; i < END_COUNT; i++)
        close_fd(&ends->fds[i]);
    buf_free(&ends->input);
}
