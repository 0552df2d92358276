#include "sandbox/filter.h"

#include <linux/audit.h>
#include <linux/filter.h>

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "Cordon's system call tables cover x86-64 and AArch64"
#endif

enum {
    LAST_KNOWN_CALL = 462, /* mseal, Linux 6.10. The x32 ABI's numbers lie far above. */
};

static void emit(struct buf *program, uint16_t code, uint32_t operand, size_t if_true,
                 size_t if_false)
{
    struct sock_filter instruction = { code, (uint8_t)if_true, (uint8_t)if_false, operand };
    buf_add(program, &instruction, sizeof instruction);
}

static void emit_load(struct buf *program, size_t offset)
{
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void emit_return(struct buf *program, uint32_t action)
{
    emit(program, BPF_RET | BPF_K, action, 0, 0);
}

static void emit_prologue(struct buf *program)
{
    emit_load(program, offsetof(struct seccomp_data, arch));
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 0, 2);
    emit_load(program, offsetof(struct seccomp_data, nr));
    emit(program, BPF_JMP | BPF_JGT | BPF_K, LAST_KNOWN_CALL, 0, 1);
    emit_return(program, FILTER_FAIL(ENOSYS));
}

/* A rule is entered and left with the call's number in the accumulator. */
static void emit_rule(struct buf *program, const struct filter_rule *rule)
{
    enum {
        PER_CONDITION = 3
    };
    size_t count = 0;
    while (count < ARRAY_LEN(rule->all_of) && rule->all_of[count].test != ARG_UNUSED)
        count++;

    emit(program, BPF_JMP | BPF_JEQ | BPF_K, rule->call, 0, count ? count * PER_CONDITION + 2 : 1);
    for (size_t i = 0; i < count; i++) {
        const struct filter_condition *condition = &rule->all_of[i];
        size_t past_return = (count - i - 1) * PER_CONDITION + 1;
        emit_load(program, offsetof(struct seccomp_data, args) + condition->arg * sizeof(uint64_t));
        emit(program, BPF_ALU | BPF_AND | BPF_K, condition->mask, 0, 0);
        if (condition->test == ARG_HAS_ANY)
            emit(program, BPF_JMP | BPF_JEQ | BPF_K, 0, past_return, 0);
        else
            emit(program, BPF_JMP | BPF_JEQ | BPF_K, condition->value, 0, past_return);
    }
    emit_return(program, rule->action);
    if (count > 0)
        emit_load(program, offsetof(struct seccomp_data, nr));
}

void filter_add(struct buf *program, const struct filter_rule *rules, size_t count)
{
    if (program->len == 0)
        emit_prologue(program);
    for (size_t i = 0; i < count; i++)
        emit_rule(program, &rules[i]);
}

bool filter_supports(unsigned flags)
{
    /* The flags are checked before the missing program is noticed. */
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, NULL) < 0 && errno == EFAULT;
}

int filter_install(struct buf *program, uint32_t otherwise, unsigned flags)
{
    emit_return(program, otherwise);
    struct sock_fprog whole = { (unsigned short)(program->len / sizeof(struct sock_filter)),
                                (struct sock_filter *)program->data };
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &whole);
}
