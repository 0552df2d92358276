#include "cli/terminal.h"

#include <signal.h>
#include <sys/ioctl.h>

/* The signals that end a process by default and that a session does not forward. */
static const int fatal_signals[] = {
    SIGABRT, SIGALRM, SIGBUS, SIGFPE,  SIGILL,    SIGIO,   SIGPROF,
    SIGPWR,  SIGSEGV, SIGSYS, SIGTRAP, SIGVTALRM, SIGXCPU,
};

static int taken; /* the terminal that is or was raw */
static struct termios saved;
static bool only_input;
static volatile sig_atomic_t raw;

bool terminal_in_foreground(int fd)
{
    pid_t group = tcgetpgrp(fd);
    return group < 0 || group == getpgrp();
}

bool terminal_needs_filter(int fd)
{
    return strcmp(getenv("CORDON_TERMINAL_FILTER") ?: "", "off") != 0 && isatty(fd);
}

struct terminal_size terminal_size(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) < 0)
        return (struct terminal_size){ 24, 80 };
    return (struct terminal_size){ size.ws_row, size.ws_col };
}

json_t *terminal_describe(int fd, bool interactive, bool is_input)
{
    struct terminal_size size = terminal_size(fd);
    json_t *terminal = json_pack("{s:i, s:i}", "rows", size.rows, "columns", size.columns);
    struct termios modes;
    if (tcgetattr(fd, &modes) < 0)
        return terminal;
    if (!interactive) {
        /* We relay whole lines, whatever mode a shell's prompt or a pager has set just now. */
        modes.c_lflag = (modes.c_lflag | ICANON) & ~(tcflag_t)(ECHO | ECHONL);
        if (!is_input) /* it is sent no keys until ours is raw, and then it does the echoing */
            modes.c_lflag |= ECHO;
        modes.c_oflag &= ~(tcflag_t)OPOST;
    }
    json_t *characters = json_array();
    for (size_t i = 0; i < NCCS; i++)
        json_array_append_new(characters, json_integer(modes.c_cc[i]));
    json_object_set_new(terminal, "iflag", json_integer(modes.c_iflag));
    json_object_set_new(terminal, "oflag", json_integer(modes.c_oflag));
    json_object_set_new(terminal, "lflag", json_integer(modes.c_lflag));
    json_object_set_new(terminal, "cc", characters);
    return terminal;
}

void terminal_restore(void)
{
    /* From the background the modes are someone else's by now. */
    if (raw && terminal_in_foreground(taken))
        tcsetattr(taken, TCSANOW, &saved);
    raw = false;
}

static void restore_and_die(int signo)
{
    terminal_restore();
    raise(signo);
}

static void restore_on_fatal_signals(void)
{
    const struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND };
    for (size_t i = 0; i < ARRAY_LEN(fatal_signals); i++) {
        struct sigaction before;
        if (sigaction(fatal_signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &action, NULL);
    }
}

static void apply_raw(void)
{
    struct termios modes = saved;
    cfmakeraw(&modes);
    if (only_input)
        modes.c_oflag = saved.c_oflag;
    raw = true;
    tcsetattr(taken, TCSANOW, &modes);
}

void terminal_make_raw(int fd, bool keep_output)
{
    if (raw || tcgetattr(fd, &saved) < 0)
        return;
    taken = fd;
    only_input = keep_output;
    restore_on_fatal_signals();
    apply_raw();
}

bool terminal_is_raw(void)
{
    return raw;
}

void terminal_reassert(void)
{
    if (raw && terminal_in_foreground(taken))
        apply_raw();
    else
        raw = false;
}
