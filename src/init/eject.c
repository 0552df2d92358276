/* The process writes the line itself, because its standard error may block and init must not. */
#include "init/eject.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

/* This far below the stack pointer: the line's length, and then the line. */
#define NOTE_SIZE 2048
#define TEXT(number) #number
#define BELOW(size) TEXT(size)

/* write(2, line, length); exit_group(126); */
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "exit_stub:\n"
#if defined(__x86_64__)
        "lea -" BELOW(NOTE_SIZE) "(%rsp), %rsi\n"
                                 "mov (%rsi), %rdx\n"
                                 "add $8, %rsi\n"
                                 "mov $2, %edi\n"
                                 "mov $1, %eax\n"
                                 "syscall\n"
                                 "mov $126, %edi\n"
                                 "mov $231, %eax\n"
                                 "syscall\n"
                                 "ud2\n"
#else
        "sub x1, sp, #" BELOW(NOTE_SIZE) "\n"
                                         "ldr x2, [x1], #8\n"
                                         "mov x0, #2\n"
                                         "mov x8, #64\n"
                                         "svc #0\n"
                                         "mov x0, #126\n"
                                         "mov x8, #94\n"
                                         "svc #0\n"
                                         "brk #0\n"
#endif
                                 ".balign 8\n"
                                 "exit_stub_end:\n"
                                 ".popsection\n");

extern const long exit_stub[] __attribute__((visibility("hidden")));
extern const long exit_stub_end[] __attribute__((visibility("hidden")));

/* The mapping is private, so the file stays as it is. */
static bool replace_entry(pid_t pid, uint64_t entry)
{
    size_t count = ((uintptr_t)exit_stub_end - (uintptr_t)exit_stub) / sizeof(long);
    for (size_t i = 0; i < count; i++)
        if (ptrace(PTRACE_POKETEXT, pid, entry + i * sizeof(long), exit_stub[i]) < 0)
            return false;
    return true;
}

void eject(const struct call *call, const char *line)
{
    struct {
        uint64_t len;
        char text[NOTE_SIZE - sizeof(uint64_t)];
    } note = { 0 };
    note.len = MIN(strlen(line), sizeof note.text - 1);
    memcpy(note.text, line, note.len);
    note.text[note.len++] = '\n';

    struct __ptrace_syscall_info at = { 0 };
    if (ptrace(PTRACE_GET_SYSCALL_INFO, call->thread, sizeof at, &at) < 0 ||
        thread_write(call->thread, at.stack_pointer - NOTE_SIZE, &note, sizeof note) != 0 ||
        !replace_entry(call->thread, at.instruction_pointer))
        kill(call->thread, SIGKILL);
}
