#include "record/log_check.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"

void log_check_pin(struct log_check *check, const json_t *link)
{
    struct chain_link pin;
    if (!chain_link_from_json(link, &pin) || pin.sequence == 0)
        return;
    if (powerof2(check->pin_count))
        check->pins = xreallocarray(check->pins, 2 * check->pin_count + 1, sizeof pin);
    check->pins[check->pin_count++] = pin;
    check->highest_pin = MAX(check->highest_pin, pin.sequence);
}

static int compare_pins(const void *left, const void *right)
{
    const struct chain_link *a = left, *b = right;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static void pass_pins(struct log_check *check, const struct chain_link *link)
{
    bool differs = false;
    for (; check->pins_passed < check->pin_count; check->pins_passed++) {
        const struct chain_link *pin = &check->pins[check->pins_passed];
        if (pin->sequence > link->sequence)
            break;
        differs |= pin->sequence == link->sequence && !hash_equal(&pin->hash, &link->hash);
    }
    if (differs)
        findings_add(check->findings, "audit_rewritten",
                     "the audit log up to event %" PRIu64 " is not the one that the node signed",
                     link->sequence);
}

static void check_hash(struct log_check *check, const struct chain_line *line,
                       const struct chain_link *before)
{
    if (!chain_follows(line, before, check->memory))
        findings_add(check->findings, "audit_edited", "audit event %" PRIu64 " was edited",
                     line->link.sequence);
}

static void check_first(struct log_check *check, struct cursor text, const struct chain_line *line)
{
    if (check->pin_count > 1)
        qsort(check->pins, check->pin_count, sizeof *check->pins, compare_pins);
    check->memory = hash_memory_new();
    check->first = line->link;
    if (line->link.sequence == 1)
        check_hash(check, line, &(struct chain_link){ 0 });
    else
        buf_add(&check->first_line, text.data, text.len);
}

/* What the first line follows is learnt only from the rotation that dropped it. */
static void check_rotation(struct log_check *check, const struct chain_line *rotation)
{
    struct chain_line first;
    if (check->explained_by || rotation->last_dropped.sequence + 1 != check->first.sequence ||
        !chain_read(buf_view(&check->first_line), &first))
        return;
    check->explained_by = rotation->link.sequence;
    check_hash(check, &first, &rotation->last_dropped);
}

void log_check_line(struct log_check *check, struct cursor text)
{
    struct chain_line line;
    check->events++;
    if (!chain_read(text, &line)) {
        if (check->may_start_unchained && check->first.sequence == 0)
            check->unchained++;
        else
            findings_add(check->findings, "audit_edited",
                         "line %" PRIu64 " of the audit log is not part of its chain",
                         check->events);
        return;
    }
    if (check->first.sequence == 0)
        check_first(check, text, &line);
    else if (line.link.sequence == check->last.sequence + 1)
        check_hash(check, &line, &check->last);
    else
        findings_add(check->findings, "audit_order",
                     "audit event %" PRIu64 " follows event %" PRIu64
                     ": events were dropped, repeated or reordered",
                     line.link.sequence, check->last.sequence);
    if (line.rotates)
        check_rotation(check, &line);
    pass_pins(check, &line.link);
    check->last = line.link;
}

json_t *log_check_finish(struct log_check *check, bool running)
{
    /* Anyone can extend the chain, so a rotation counts only if a signature covers it. Only a
     * running sandbox can have rotated since it was last asked. */
    bool explained = check->explained_by && (running || check->explained_by <= check->highest_pin);
    uint64_t absent = MAX(check->first.sequence, 1) - 1, last = check->last.sequence;
    if (absent > 0 && !explained)
        findings_add(check->findings, "audit_missing",
                     "the first %" PRIu64 " audit events are missing, and no rotation dropped them",
                     absent);
    if (last < check->highest_pin)
        findings_add(check->findings, "audit_truncated",
                     "the audit log ends at event %" PRIu64 ", but it had %" PRIu64, last,
                     check->highest_pin);
    return json_pack("{s:I, s:I, s:I, s:I}", "events", (json_int_t)check->events, "unchained",
                     (json_int_t)check->unchained, "rotated_out",
                     (json_int_t)(explained ? absent : 0), "unconfirmed",
                     (json_int_t)(last - MIN(last, MAX(check->highest_pin, absent))));
}

void log_check_free(struct log_check *check)
{
    free(check->pins);
    free(check->memory);
    buf_free(&check->first_line);
}
