#include "sandbox/terminal.h"

#include <sys/ioctl.h>
#include <termios.h>

bool terminal_read_modes(int master, struct terminal_modes *ret)
{
    struct termios modes;
    if (tcgetattr(master, &modes) < 0)
        return false;
    *ret = (struct terminal_modes){ !(modes.c_lflag & ICANON), modes.c_cc[VEOF] };
    return true;
}

/* It has changed its terminal's modes or waits in read(), which makes even an empty read of ours
 * fail (n_tty_read). */
bool terminal_is_asking(int peek)
{
    struct termios modes;
    return tcgetattr(peek, &modes) == 0 &&
           !((modes.c_lflag & ICANON) && (modes.c_lflag & ECHO) && read(peek, &modes, 0) == 0);
}

void terminal_resize(int master, uint32_t rows, uint32_t columns)
{
    ioctl(master, TIOCSWINSZ, &(struct winsize){ (unsigned short)rows, (unsigned short)columns });
}
