#include "cli/output.h"

#include <poll.h>

#include "cli/brief.h"

void output_abandon(struct output *output)
{
    output->fd = -1;
    buf_free(&output->backlog);
}

static size_t write_some(struct output *output, const char *data, size_t len)
{
    ssize_t wrote = brief_write(output->fd, data, len);
    if (wrote >= 0)
        return (size_t)wrote;
    if (errno != EAGAIN) {
        output->failure = errno == EPIPE || errno == ECONNRESET ? 0 : errno;
        output_abandon(output);
    }
    return 0;
}

void output_add(struct output *output, struct cursor bytes)
{
    size_t wrote = 0;
    if (output->fd >= 0 && output->backlog.len == 0)
        wrote = write_some(output, bytes.data, bytes.len);
    if (output->fd >= 0 && wrote < bytes.len)
        buf_add(&output->backlog, bytes.data + wrote, bytes.len - wrote);
}

void output_flush(struct output *output)
{
    size_t wrote = write_some(output, output->backlog.data, output->backlog.len);
    buf_consume(&output->backlog, wrote);
}

void output_drain(struct output *output, int patience_ms)
{
    struct pollfd ready = { .fd = output->fd, .events = POLLOUT };
    while (output->backlog.len > 0 && poll(&ready, 1, patience_ms) != 0)
        output_flush(output);
    output_abandon(output);
}
