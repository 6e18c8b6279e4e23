/* An E2B sandbox's ports need no opening: PORT-ID.DOMAIN reaches any of them. */
#pragma once

#include "schema/fields.h"
#include "sessions/sessions.h"

/* Reads the members of `network` that are about incoming traffic. */
int e2b_read_port_policy(struct fields rules, struct port_policy *ret, struct error *err);
/* Refuses those members, which only `create` takes. */
int e2b_refuse_port_policy(struct fields rules, struct error *err);
void e2b_describe_port_policy(const struct port_policy *policy, json_t *sandbox);
