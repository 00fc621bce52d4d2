#include "io/input.h"

#include "base/text.h"
#include "comm/comm.h"

#include <errno.h>
#include <string.h>

enum { MAX_TEXT_BYTES = 4000000 };

Status input_read(Arena *arena, const char *path, Location named_at, size_t limit,
                  Bytes *contents) {
    Status status = STATUS_OK;
    if (comm_is_root() && !file_read(arena, path, limit, contents))
        status = errno == EFBIG ? BAD_INPUT(named_at, "%s is over the limit of %s for such a file",
                                            path, text_of_bytes((double)limit).text)
                                : BAD_INPUT(named_at, "cannot read %s: %s", path, strerror(errno));
    TRY(comm_agree(status));
    comm_broadcast_bytes(arena, contents);
    return STATUS_OK;
}

Status input_read_text(Arena *arena, const char *path, Location named_at, Bytes *text) {
    TRY(input_read(arena, path, named_at, MAX_TEXT_BYTES, text));
    if (strlen(text->data) != text->size)
        return BAD_INPUT((Location){path, 1},
                         "this is not plain text; if it is UTF-16, save it as UTF-8");
    *text = bytes_of(without_byte_order_mark(text->data));
    return STATUS_OK;
}
