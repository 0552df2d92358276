#include "proxy/approval/weight.h"

enum {
    CONTAINER_WEIGHT = 256,
    VALUE_WEIGHT = 64,
};

size_t weigh_json_text(struct cursor text, unsigned *ret_depth)
{
    size_t weight = text.len;
    unsigned depth = 0;
    bool quoted = false;
    *ret_depth = 0;
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.data[i];
        if (quoted || byte == '"') {
            quoted ^= byte == '"';
            i += byte == '\\';
        } else if (byte == '[' || byte == '{') {
            weight += CONTAINER_WEIGHT;
            *ret_depth += ++depth > *ret_depth;
        } else if (byte == ']' || byte == '}') {
            depth -= depth > 0;
        } else if (byte == ',' || byte == ':') {
            weight += VALUE_WEIGHT;
        }
    }
    return weight;
}

size_t weigh_json(const json_t *value)
{
    unsigned depth;
    scoped_buf struct buf text = { 0 };
    json_write(&text, value);
    return weigh_json_text(buf_view(&text), &depth);
}
