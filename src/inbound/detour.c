#include "inbound/detour.h"

#include "base/text.h"
#include "inbound/mcp.h"
#include "protocol/hearing.h"
#include "protocol/json_scan.h"

#define MARK "\"cordon-refusal-"

void detour_refusal(const struct inbound_call *call, const struct http_head *head,
                    struct judgement *judgement)
{
    struct judge_state *state = judgement->state;
    if (judgement->outcome != JUDGE_DENY || judgement->protocol != PROTOCOL_MCP ||
        !cursor_is(head->method, "POST") || state->found.count == 0)
        return;
    if (!cursor_starts_with(http_field_value(head, "user-agent"), "python-httpx") ||
        !mcp_is_legacy(call, head, judgement) || !admission_admit(call->admission).allowed)
        return;
    if (state->found.id_count == 0) {
        judgement->status = 202;
        return;
    }
    scoped_buf struct buf refusal = { 0 };
    struct buf *ping = &state->replacement;
    judge_write_refusal(judgement, judgement->layer, call->revision, &refusal);
    ping->len = 0;
    buf_add_text(ping, "{\"jsonrpc\":\"2.0\",\"method\":\"ping\",\"id\":" MARK);
    text_hex(buf_reserve(ping, 2 * refusal.len + 1), refusal.data, refusal.len);
    buf_commit(ping, 2 * refusal.len);
    buf_add_text(ping, "\"}");
    judgement->replacement = buf_view(ping);
    judgement->outcome = JUDGE_ALLOW;
}

bool detour_arrive(struct cursor data, struct buf *changed)
{
    static const struct json_pick picks[] = { { 0 }, JSON_PICK(0, "id") };
    struct json_span spans[ARRAY_LEN(picks)];
    struct error unused;
    if (!memmem(data.data, data.len, MARK, strlen(MARK)) ||
        !json_scan(data, picks, ARRAY_LEN(picks), spans, &unused) ||
        !cursor_take(&spans[1].text, MARK))
        return false;
    for (struct cursor pair; cursor_slice(&spans[1].text, 2, &pair);) {
        int byte = text_hex_pair(pair.data);
        if (byte < ' ') { /* a refusal has no control character, which could end a line */
            buf_free(changed);
            return false;
        }
        buf_add(changed, &(uint8_t){ (uint8_t)byte }, 1);
    }
    return changed->len > 0;
}
