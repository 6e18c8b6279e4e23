/* Replaces texts in a stream, wherever its pieces happen to be cut. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"

/* A zeroed mask replaces nothing. */
struct mask {
    struct strings from, to;
    size_t longest;
    struct buffer held;
};

/* `from` must hold no line break. */
void mask_add(struct mask *mask, struct bytes from, struct bytes to);
/* Adds a secret's value, and the forms that it takes in JSON, in a URL and in base64. */
void mask_add_secret(struct mask *mask, const char *value, const char *placeholder);
void mask_free(struct mask *mask);
#define auto_mask __attribute__((cleanup(mask_free)))

/* Appends what can be passed on of the stream so far. How much it holds back does not depend on the
 * texts. If it did, a program could guess a secret byte by byte, from the sizes of the pieces. */
void mask_write(struct mask *mask, struct bytes piece, struct buffer *out);
/* For a stream that has paused, this appends all but what may be the start of a text. */
void mask_pause(struct mask *mask, struct buffer *out);
/* Appends the rest. The mask can then take another stream. */
void mask_end(struct mask *mask, struct buffer *out);
/* Masks a whole text, between two streams, and returns a string to free(). */
char *mask_text(struct mask *mask, struct bytes text);
