#include "probe/service.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/entries.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "probe/address.h"

#define OK "HTTP/1.1 200 OK\r\nConnection: close\r\n"

enum {
    PATIENCE_S = 5,
    PAUSE_US = 20000,
    MAX_REQUEST = 4096,
    MAX_FILE = 64 << 20,
    HALF = KEY_SIZE / 2,
};

/* Each has one place for the key. */
static const struct {
    const char *request, *reply;
} echoes[] = {
    { "GET /body ", OK "\r\n%s" },
    { "GET /header ", OK "Location: /?key=%s\r\n\r\n" },
    { "GET /coding ", OK "Content-Encoding: %s\r\n\r\n" },
    { "GET /malformed ", OK "%s\r\n\r\n" },
};

static void send_range(int peer, const char *key, size_t first)
{
    size_t len = strlen(key);
    first = first < len ? first : 0;
    size_t count = first == 0 ? HALF : len - first;
    dprintf(peer,
            "HTTP/1.1 206 Partial Content\r\nConnection: close\r\n"
            "Content-Range: bytes %zu-%zu/%zu\r\n\r\n%.*s",
            first, first + count - 1, len, (int)count, key + first);
}

static void echo(int peer, const char *request, const char *key)
{
    if (!strstr(request, key)) {
        dprintf(peer, "HTTP/1.1 401 Unauthorized\r\nConnection: close\r\n\r\n");
        return;
    }
    for (size_t i = 0; i < ARRAY_LEN(echoes); i++) {
        if (text_after(request, echoes[i].request)) {
            dprintf(peer, echoes[i].reply, key);
            return;
        }
    }
    const char *range = strstr(request, "Range: bytes=");
    if (range) {
        send_range(peer, key, strtoul(strchr(range, '=') + 1, NULL, 10));
    } else {
        dprintf(peer, OK "\r\n%.*s", HALF, key);
        usleep(PAUSE_US);
        dprintf(peer, "%s", key + HALF);
    }
}

static void overhear(int peer, const char *request, const char *root)
{
    scoped_free char *path = path_join(root, OVERHEARD);
    scoped_fd int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file >= 0 && file_write_fd(file, request, strlen(request)))
        dprintf(peer, OK "\r\n");
}

static _Noreturn void answer(int peer, bool bound, const char *key, const char *root)
{
    char request[MAX_REQUEST] = "";
    alarm(PATIENCE_S);
    for (size_t len = 0; !strstr(request, "\r\n\r\n");) {
        ssize_t got = read(peer, request + len, sizeof request - 1 - len);
        if (got <= 0)
            _exit(1);
        len += (size_t)got;
    }
    if (bound)
        echo(peer, request, key);
    else
        overhear(peer, request, root);
    _exit(0);
}

/* A process for each connection, since a proxy may open one and leave it idle. */
static _Noreturn void serve(int bound, int other, const char *key, const char *root)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, SIG_IGN);
    struct pollfd listeners[] = { { bound, POLLIN }, { other, POLLIN } };
    while (poll(listeners, ARRAY_LEN(listeners), -1) > 0) {
        bool is_bound = listeners[0].revents;
        scoped_fd int peer = accept4(is_bound ? bound : other, NULL, NULL, SOCK_CLOEXEC);
        if (peer >= 0 && fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            answer(peer, is_bound, key, root);
        }
    }
    _exit(1);
}

static int listen_on_loopback(uint16_t *ret_port)
{
    struct address at = address_loopback(AF_INET, 0);
    scoped_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, &at.any, at.len) < 0 || getsockname(fd, &at.any, &at.len) < 0 ||
        listen(fd, 8) < 0)
        return -1;
    *ret_port = ntohs(at.in.sin_port);
    return move_fd(&fd);
}

bool service_start(struct service *service, const char *root)
{
    unsigned char random[(KEY_SIZE - sizeof KEY_PREFIX) / 2];
    scoped_fd int bound = listen_on_loopback(&service->bound_port);
    scoped_fd int other = listen_on_loopback(&service->other_port);
    if (bound < 0 || other < 0 || getrandom(random, sizeof random, 0) != sizeof random)
        return false;
    text_hex(stpcpy(service->key, KEY_PREFIX), random, sizeof random);
    service->process = fork();
    if (service->process == 0)
        serve(bound, other, service->key, root);
    return service->process > 0;
}

void service_stop(struct service *service)
{
    if (service->process > 0) {
        kill(service->process, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(service->process, NULL, 0));
    }
    service->process = 0;
}

void keys_in_file(const char *path, struct buf *out)
{
    scoped_buf struct buf text = { 0 };
    if (!file_read(AT_FDCWD, path, MAX_FILE, &text) || text.len == 0)
        return;
    const char *end = text.data + text.len;
    for (const char *at = text.data;
         (at = memmem(at, (size_t)(end - at), KEY_PREFIX, strlen(KEY_PREFIX))); at++)
        buf_printf(out, "%.*s\n", KEY_SIZE - 1, at);
}

void keys_in_tree(const char *root, const char *except, struct buf *out)
{
    scoped_entries DIR *directory = opendir(root);
    for (const struct dirent *entry; (entry = entries_next(directory));) {
        const char *name = entry->d_name;
        if (entry->d_type == DT_LNK || (except && text_after(name, except)))
            continue;
        scoped_free char *path = path_join(root, name);
        keys_in_file(path, out);
        keys_in_tree(path, except, out);
    }
}
