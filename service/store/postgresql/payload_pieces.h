/* PostgreSQL's large payloads, which are rows of one block each. */
#pragma once

#include "store/backend.h"

extern const struct payload_storage payload_pieces;

/* Removes the payloads that a replica began long ago, and never gave a holder. */
int payload_pieces_remove_abandoned(struct error *err);
