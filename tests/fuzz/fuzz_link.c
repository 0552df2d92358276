/* What a station sends. Whatever it is, the node's files stay within their bounds, the output keeps
 * a header that a reader can use, and nothing is dialled but loopback. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "fleet/hearsay.h"
#include "fleet/mirror.h"
#include "proxy/socket.h"

enum {
    BUDGET = 64 << 10,
    BLOCK = 512,
};

static int make_file(int flags)
{
    int fd = memfd_create("mirror", 0);
    if (fd < 0 || fcntl(fd, F_SETFL, flags) < 0)
        abort();
    return fd;
}

static void check_files(const struct mirror_copy *copy)
{
    struct stat st;
    for (size_t i = 0; i < SEGMENTS; i++)
        if (fstat(copy->files.audit[i], &st) < 0 || st.st_size > copy->audit_room[i])
            abort();
    off_t start = output_log_start(copy->files.output);
    if (fstat(copy->files.output, &st) < 0 || st.st_blocks * BLOCK > 3L * OUTPUT_LOG_KEPT ||
        (st.st_size > 0 && (start < OUTPUT_LOG_HEADER || start > st.st_size)))
        abort();
}

static void hear(struct mirror_copy *copy, const struct packet *packet)
{
    struct in6_addr address;
    uint16_t port;
    if (packet->type == LINK_AUDIT || packet->type == LINK_OUTPUT)
        (void)!mirror_store(copy, packet);
    if (packet->type == LINK_FRAME + SUPERVISOR_LOOPBACK &&
        !(station_read_loopback(packet->body, &address, &port) && socket_is_loopback(&address)))
        abort();
    check_files(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_fd int first = make_file(O_APPEND), second = make_file(O_APPEND), output = make_file(0);
    struct mirror_copy copy = { { { first, second }, output }, BUDGET };
    struct mirror_source source;
    scoped_buf struct buf marks = { 0 };
    mirror_put_marks(&copy, &marks);

    struct cursor in = { (const char *)data, size };
    (void)!mirror_take_marks(&source, in);
    for (struct packet packet;
         packet_parse(&in, PACKET_MAX_FROM_OUTPOST, &packet) == PACKET_COMPLETE;)
        if (station_may_say(&packet))
            hear(&copy, &packet);

    marks.len = 0;
    mirror_put_marks(&copy, &marks);
    if (!mirror_take_marks(&source, buf_view(&marks)))
        abort();
    return 0;
}
