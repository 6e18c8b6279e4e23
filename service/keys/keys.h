/* API keys as the running service sees them, and the tokens that stand in for them.
 * A change that `cordon keys` makes from another process takes effect here within a second. */
#pragma once

#include "base/error.h"
#include "keys/caller.h"

/* Call it after store_open(). It takes `config.api_key` as an admin key. */
int keys_start(struct error *err);
void keys_stop(void);

/* True once any key has been made, even if all are revoked. */
bool keys_are_required(void);

/* Whether more than one owner may run code now, counting CORDON_API_KEY but not metrics keys. It
 * takes no lock and makes no query, so it is safe to call under any lock. */
bool keys_have_several_owners(void);

/* `secret` is NULL if the request has none. Before any key exists, everyone is an admin. */
int keys_authenticate(const char *secret, struct caller *ret, struct error *err);
/* Counts one request, and fails with ERROR_BUSY past the key's rate. Replicas share the count. */
int keys_count_request(const struct caller *caller, struct error *err);

/* Whether a shared database has been out of reach for so long that nothing may go on under the keys
 * that were last read from it. */
bool keys_are_in_doubt(void);
#define KEYS_IN_DOUBT \
    "The database has been out of reach for too long to know that the key is in force"

/* Whether the key that authenticated this caller has since been revoked or rotated, or is
 * in doubt. */
bool key_is_revoked(const struct caller *caller);
/* Finds the key that an owner has in force now, or returns false. It adds the patterns that narrow
 * that key's hosts, if it has any, to `allow_hosts`, which may be NULL. */
bool keys_find_owner(const char *owner, struct caller *ret, struct strings *allow_hosts);
/* Finds the key with that serial, or returns false if it is not in force. */
bool keys_find_serial(int64_t serial, struct caller *ret);
/* Whether the text, which may be NULL, is or was a key, or has the form of a token. */
bool keys_recognise(const char *text);

/* A token lets its holder act as one key on one resource, for as long as that key is in force.
 * `resource_secret` is a random value of that resource. The result is a string to free(). */
char *keys_make_token(int64_t key_serial, const char *resource_secret);
/* Adds that resource's token for each key in force that could have been given one: the owner's, and
 * the admins'. */
void keys_list_tokens(const char *owner, const char *resource_secret, struct strings *tokens);
/* Like keys_authenticate(), for a token (or NULL) that should be one of that resource. */
int keys_authenticate_token(const char *token, const char *resource_secret, struct caller *ret,
                            struct error *err);

/* The `read_token` that `viewer` is shown for a job which it may see, as a string to free(). */
char *keys_make_read_token(const struct caller *viewer, const char *job_secret, int64_t created_at);
/* Finds the key that was shown this `read_token`. */
int keys_authenticate_read_token(const char *token, const char *job_secret, int64_t created_at,
                                 const char *owner, struct caller *ret, struct error *err);
/* A missing job gets the same refusal, so that a wrong token learns nothing. */
#define READ_TOKEN_REFUSAL \
    "the token is not the read_token of this job, or its API key has been revoked"
