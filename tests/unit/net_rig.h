/* Real sockets around one event loop, in user, mount and network namespaces of the test's own. So
 * any port is free, and nothing that is dialled can leave. Waiting runs the loop, for a bounded
 * time. */
#pragma once

#include "net_samples.h"

#include <event2/event.h>

#include "proxy/audit.h"

enum {
    RIG_SKIP = 77, /* an exit status that Meson knows */
};

extern struct event_base *rig_loop;
extern struct audit *rig_audit;
extern int rig_log;

/* Loopback also gets 10.9.8.7, a private address. */
must_check bool rig_isolate(void);
void rig_replace_file(const char *path, const char *text);

void rig_start(void);
void rig_stop(void); /* also closes the sockets that the functions below returned */

#define rig_until(condition)                                                                       \
    for (int turns_ = 0; !(condition); turns_++) {                                                 \
        assert_true(turns_ < 5000);                                                                \
        rig_turn();                                                                                \
    }
void rig_turn(void);
bool rig_readable(int fd);

int rig_keep(int fd);
int rig_bind(const char *address, uint16_t port, int type); /* and listens, for a stream */
int rig_connect(const char *address, uint16_t port, int type);
int rig_accept(int listener);
int rig_pair(int *ret_other); /* a TCP connection; the other end is not kept */
void rig_reset(int fd);

void rig_send(int fd, const char *text);
void rig_expect(int fd, const char *text);

/* Reads up to the end. 0 for an orderly one, else errno. */
int rig_drain(int fd, struct buf *out);
void rig_expect_end(int fd, const char *text, int error);

/* Sends `size` patterned bytes, to a reader that lags, and checks them. */
void rig_stream(int from, int to, size_t size);
bool rig_logged(const char *text);
