/* Requests about the environments of a shared database. Every answer comes from the database, so
 * what a client has seen on one replica holds on all. environments.h describes each function. */
#pragma once

#include "environments/environments.h"

int shared_put(const char *name, json_t *packages, json_t **ret, struct error *err);
int shared_delete(const char *name, struct error *err);
int shared_describe(const char *name, json_t **ret, struct error *err);
int shared_describe_all(json_t **ret, struct error *err);
bool shared_await(const char *name, int64_t deadline);
int shared_check(const char *name, struct error *err);
int shared_acquire(const char *name, struct environment **ret, struct error *err);
