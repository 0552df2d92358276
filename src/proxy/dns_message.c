#include "proxy/dns_message.h"

#include <arpa/nameser.h>
#include <string.h>

#include "base/text.h"
#include "policy/host.h"

/* RFC 1035, 4.1.1 */
enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
    TTL_S = 3600,
};

struct question {
    struct cursor wire; /* echoed as it came, letter case included */
    char name[NS_MAXCDNAME];
    size_t name_len;
    bool dotted_label; /* the text would stand for another name */
    uint16_t type, class;
};

struct reply {
    ns_rcode code;
    struct cursor question;
    struct in_addr address; /* 0 for no record */
};

/* A compression pointer is refused as an overlong label: a first name has nothing to point at. */
static bool read_question(struct cursor in, struct question *ret)
{
    *ret = (struct question){ .wire = in };
    for (uint8_t len; cursor_u8(&in, &len);) {
        if (len == 0) {
            bool whole = cursor_u16(&in, &ret->type) && cursor_u16(&in, &ret->class);
            ret->wire.len -= in.len;
            return whole;
        }
        char *label = ret->name + ret->name_len;
        ret->name_len += len + 1U;
        if (len > NS_MAXLABEL || ret->name_len >= NS_MAXCDNAME || !cursor_copy(&in, label, len))
            return false;
        ret->dotted_label |= memchr(label, '.', len) != NULL;
        label[len] = '.';
    }
    return false;
}

static ns_rcode look_up(struct names *names, const struct question *question, struct in_addr *ret)
{
    struct host host;
    if (question->dotted_label ||
        !host_parse((struct cursor){ question->name, question->name_len }, &host, NULL) ||
        host.kind == HOST_ADDRESS)
        return ns_r_nxdomain;
    if (question->type != ns_t_a || question->class != ns_c_in)
        return ns_r_noerror;
    /* RFC 6761, 6.3 */
    if (strcmp(host.name, "localhost") == 0 || text_ends_with(host.name, ".localhost")) {
        ret->s_addr = htonl(INADDR_LOOPBACK);
        return ns_r_noerror;
    }
    return names_address(names, host.name, ret) ? ns_r_noerror : ns_r_servfail;
}

static void put_u16s(struct buf *out, const uint16_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buf_add(out, &(uint16_t){ htons(values[i]) }, sizeof(uint16_t));
}

static void put_reply(struct buf *out, uint16_t id, uint16_t asked, const struct reply *reply)
{
    static const uint16_t record[] = {
        POINTER_TO_QUESTION, ns_t_a, ns_c_in, 0, TTL_S, NS_INADDRSZ
    };
    uint16_t flags = FLAG_RESPONSE | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE |
                     (asked & (FLAG_OPCODE | FLAG_RECURSION_DESIRED)) | reply->code;
    bool found = reply->address.s_addr != 0;
    const uint16_t header[] = { id, flags, reply->question.len > 0, found, 0, 0 };
    put_u16s(out, header, ARRAY_LEN(header));
    buf_add(out, reply->question.data, reply->question.len);
    if (found) {
        put_u16s(out, record, ARRAY_LEN(record));
        buf_add(out, &reply->address, sizeof reply->address);
    }
}

/* Further records are ignored. For EDNS, clients take that as a server without it. */
bool dns_answer(struct names *names, struct cursor query, struct buf *out)
{
    uint16_t id, flags, questions;
    if (!cursor_u16(&query, &id) || !cursor_u16(&query, &flags) || (flags & FLAG_RESPONSE) ||
        !cursor_u16(&query, &questions) || !cursor_skip(&query, 3 * sizeof(uint16_t)))
        return false;

    struct question question;
    struct reply reply = { 0 };
    if (flags & FLAG_OPCODE) {
        reply.code = ns_r_notimpl;
    } else if (questions != 1 || !read_question(query, &question)) {
        reply.code = ns_r_formerr;
    } else {
        reply.question = question.wire;
        reply.code = look_up(names, &question, &reply.address);
    }
    put_reply(out, id, flags, &reply);
    return true;
}
