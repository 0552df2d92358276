/* The template that every supervisor is forked from: see protocol.h. */
#include <signal.h>
#include <stdio.h>

#include "base/helper.h"
#include "base/reserve.h"
#include "proxy/socket.h"
#include "supervisor/supervisor.h"

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    socket_keep_margins();

    struct wire node = { .fd = TEMPLATE_FD };
    for (struct frame frame; wire_wait(&node, &frame); frame_close(&frame)) {
        if (frame.type == TEMPLATE_PREPARE_TLS) {
            tls_prepare();
            continue;
        }
        if (frame.type == TEMPLATE_RESERVE) {
            reserve_adopt(move_fd(&frame.fds[0]));
            continue;
        }
        pid_t child = fork();
        if (child < 0)
            perror("cordon-supervisor: fork"); /* the node sees the wires close */
        if (child == 0) {
            wire_close(&node); /* with what it holds for the next supervisor */
            supervisor_run(frame.fds);
        }
    }
    wire_close(&node);
    return EXIT_SUCCESS;
}
