/* Bytes made safe for a line of text. */
#pragma once

#include "base/buffer.h"

char *base64_encode(struct arena *arena, const void *bytes, size_t size);
/* Followed by a NUL; NULL if the text is damaged. White space is passed over. `size` may be NULL. */
char *base64_decode(struct arena *arena, const char *text, size_t *size);

/* Undoes base64, then zlib. False if the text is damaged, or would unpack past the buffer's limit. */
bool unpack_text(const char *text, struct buffer *out);
