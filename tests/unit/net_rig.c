#include "net_rig.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "base/alloc.h"
#include "base/file.h"
#include "proxy/socket.h"

struct event_base *rig_loop;
struct audit *rig_audit;
int rig_log;

static int kept[256];
static size_t kept_count;

static bool map_id(const char *path, unsigned id)
{
    scoped_free char *line = xasprintf("0 %u 1", id);
    return file_write(AT_FDCWD, path, 0, line, strlen(line));
}

bool rig_isolate(void)
{
    unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) < 0 ||
        !file_write(AT_FDCWD, "/proc/self/setgroups", 0, "deny", 4) ||
        !map_id("/proc/self/uid_map", user) || !map_id("/proc/self/gid_map", group) ||
        mount("etc", "/etc", "tmpfs", 0, NULL) < 0)
        return false;
    signal(SIGPIPE, SIG_IGN);
    scoped_fd int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct ifreq up = { .ifr_name = "lo", .ifr_flags = IFF_UP }, alias = { .ifr_name = "lo:1" };
    struct sockaddr_in private = { AF_INET, 0, { inet_addr("10.9.8.7") } };
    memcpy(&alias.ifr_addr, &private, sizeof private);
    return ioctl(fd, SIOCSIFFLAGS, &up) == 0 && ioctl(fd, SIOCSIFADDR, &alias) == 0;
}

void rig_replace_file(const char *path, const char *text)
{
    assert_true(file_write(AT_FDCWD, path, 0644, text, strlen(text)));
}

void rig_start(void)
{
    rig_loop = event_base_new();
    rig_log = memfd_create("audit", MFD_ALLOW_SEALING);
    rig_audit = audit_new(dup(rig_log), &(struct audit_source){ "box", "id", "sha256:00", 4 });
}

void rig_stop(void)
{
    while (kept_count > 0)
        socket_reset(&kept[--kept_count]);
    audit_free(rig_audit);
    close(rig_log);
    event_base_free(rig_loop);
}

void rig_turn(void)
{
    event_base_loop(rig_loop, EVLOOP_NONBLOCK);
    usleep(1000);
}

bool rig_readable(int fd)
{
    return poll(&(struct pollfd){ fd, POLLIN }, 1, 0) > 0;
}

int rig_keep(int fd)
{
    assert_true(fd >= 0 && kept_count < ARRAY_LEN(kept));
    return kept[kept_count++] = fd;
}

static int open_socket(const char *address, uint16_t port, int type, bool serve)
{
    scoped_free char *service = xasprintf("%u", port);
    struct addrinfo *at, hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV };
    assert_int_equal(getaddrinfo(address, service, &hints, &at), 0);
    int fd = rig_keep(socket(at->ai_family, type, 0));
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    assert_int_equal(serve ? bind(fd, at->ai_addr, at->ai_addrlen)
                           : connect(fd, at->ai_addr, at->ai_addrlen),
                     0);
    freeaddrinfo(at);
    if (serve && type == SOCK_STREAM)
        assert_int_equal(listen(fd, 16), 0);
    socket_adopt(fd);
    return fd;
}

int rig_bind(const char *address, uint16_t port, int type)
{
    return open_socket(address, port, type, true);
}

int rig_connect(const char *address, uint16_t port, int type)
{
    return open_socket(address, port, type, false);
}

int rig_accept(int listener)
{
    rig_until(rig_readable(listener));
    return rig_keep(accept4(listener, NULL, NULL, SOCK_NONBLOCK));
}

int rig_pair(int *ret_other)
{
    static uint16_t port = 20000;
    int listener = rig_bind("127.0.0.1", ++port, SOCK_STREAM);
    int fd = rig_connect("127.0.0.1", port, SOCK_STREAM);
    rig_until(rig_readable(listener));
    *ret_other = accept(listener, NULL, NULL);
    return fd;
}

void rig_reset(int fd)
{
    for (size_t i = 0; i < kept_count; i++)
        if (kept[i] == fd)
            socket_reset(&kept[i]);
}

void rig_send(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

void rig_expect(int fd, const char *text)
{
    for (char byte; *text; text++) {
        rig_until(rig_readable(fd));
        assert_int_equal(read(fd, &byte, 1), 1);
        assert_int_equal(byte, *text);
    }
}

int rig_drain(int fd, struct buf *out)
{
    for (;;) {
        rig_until(rig_readable(fd));
        ssize_t len = read(fd, buf_reserve(out, 1 << 16), 1 << 16);
        if (len <= 0)
            return len < 0 ? errno : 0;
        buf_commit(out, (size_t)len);
    }
}

void rig_expect_end(int fd, const char *text, int error)
{
    scoped_buf struct buf got = { 0 };
    assert_int_equal(rig_drain(fd, &got), error);
    assert_string_equal(got.data, text);
}

void rig_stream(int from, int to, size_t size)
{
    enum {
        PERIOD = 251,
        PIECE = 1 << 18
    };
    static char pattern[PIECE + PERIOD], piece[PIECE];
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)(i % PERIOD);
    for (size_t sent = 0, got = 0; got < size;) {
        for (ssize_t len = 1; sent < size && len > 0; sent += len > 0 ? (size_t)len : 0)
            len = write(from, pattern + sent % PERIOD, size - sent < PIECE ? size - sent : PIECE);
        rig_turn();
        rig_until(rig_readable(to));
        ssize_t len = read(to, piece, size - got < PIECE ? size - got : PIECE);
        assert_true(len > 0 && memcmp(piece, pattern + got % PERIOD, (size_t)len) == 0);
        got += (size_t)len;
    }
}

bool rig_logged(const char *text)
{
    scoped_buf struct buf log = { 0 };
    lseek(rig_log, 0, SEEK_SET);
    assert_true(file_read_fd(rig_log, 1 << 20, &log));
    return log.len > 0 && strstr(log.data, text);
}
