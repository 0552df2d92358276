#include "init/streams.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>

static bool set_modes(int terminal, const struct spawn_settings *settings)
{
    struct termios modes;
    if (tcgetattr(terminal, &modes) < 0)
        return false;
    modes.c_iflag = settings->iflag;
    modes.c_oflag = settings->oflag;
    modes.c_lflag = settings->lflag;
    memcpy(modes.c_cc, settings->control_chars, MIN(sizeof modes.c_cc, SPAWN_CONTROL_CHARS));
    return tcsetattr(terminal, TCSANOW, &modes) == 0;
}

/* Gives the process's side. */
static int open_terminal(const struct spawn_settings *settings, int *ret_master)
{
    struct winsize size = { (unsigned short)settings->rows, (unsigned short)settings->columns };
    int master = *ret_master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
        (settings->has_modes && !set_modes(master, settings)))
        return -1;
    return ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

static int copy_fd(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int open_pipe(int stream, int outside[END_COUNT])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    bool input = stream == STDIN_FILENO;
    fcntl(ends[input], F_SETFL, O_NONBLOCK);
    outside[input ? END_INPUT : stream == STDOUT_FILENO ? END_STDOUT : END_STDERR] = ends[input];
    if (input)
        outside[END_INPUT_PEEK] = copy_fd(ends[0]);
    return ends[!input];
}

bool streams_open(const struct spawn_settings *settings, int passed, struct streams *ret)
{
    memset(ret, -1, sizeof *ret);
    scoped_fd int terminal =
        spawn_has_terminal(settings) ? open_terminal(settings, &ret->outside[END_TERMINAL]) : -1;
    if (terminal >= 0 && settings->streams[STDIN_FILENO] != STDIO_TERMINAL)
        ret->outside[END_TERMINAL_PEEK] = ioctl(ret->outside[END_TERMINAL], TIOCGPTPEER,
                                                O_RDONLY | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    for (int stream = 0; stream < 3; stream++) {
        switch (settings->streams[stream]) {
        case STDIO_TERMINAL:
            ret->inside[stream] = terminal < 0 ? -1 : copy_fd(terminal);
            break;
        case STDIO_PASSED:
            ret->inside[stream] = copy_fd(passed);
            break;
        case STDIO_STDOUT:
            ret->inside[stream] = copy_fd(ret->inside[STDOUT_FILENO]);
            break;
        default:
            ret->inside[stream] = open_pipe(stream, ret->outside);
        }
        if (ret->inside[stream] < 0)
            return false;
    }
    return true;
}

void streams_close(struct streams *streams)
{
    for (size_t i = 0; i < ARRAY_LEN(streams->inside); i++)
        close_fd(&streams->inside[i]);
    for (size_t i = 0; i < ARRAY_LEN(streams->outside); i++)
        close_fd(&streams->outside[i]);
}
