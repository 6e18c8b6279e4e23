/* Replicas may have different languages, and only one that has a language can validate its jobs. */
#pragma once

#include "api/http/routing/route.h"

/* For a route that `is_tried_here_first`, and a request that needs a language which this replica
 * lacks. If another has all that the keys of `names` name, this returns true, and failing with
 * -EREMOTE sends the request there. */
bool choose_for_languages(struct request *request, const json_t *names);

/* These take a refusal. If it is about a language that another replica has, it becomes -EREMOTE.
 * The first is for a native job or batch, and the second for one whose "language" is in the
 * words of a protocol such as "dify". */
int pass_on_for_language(struct request *request, const json_t *body, int refusal,
                         struct error *err);
int pass_on_for_protocol(struct request *request, const char *protocol, const json_t *body,
                         int refusal, struct error *err);

/* A list of languages is best made by the replica that has the most. */
request_locator locate_most_languages;
#define LISTS_LANGUAGES .locate = locate_most_languages, .works_anywhere = true
