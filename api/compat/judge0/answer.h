/* Shows a job as a submission. */
#pragma once

#include "jobs/result.h"

struct answer_form {
    struct strings fields;
    bool is_base64;
};

/* Reads the parameter `fields`, which may be NULL. */
int answer_form_read(const char *fields, bool is_base64, struct answer_form *ret,
                     struct error *err);
void answer_form_free(struct answer_form *form);
#define auto_answer_form __attribute__((cleanup(answer_form_free)))

/* Gives about how much memory the answer will take. */
int answer_size(struct job *job, const struct answer_form *form, int64_t *ret, struct error *err);
/* Fails with -EILSEQ if a text is not UTF-8, and the form is not base64. */
int answer_describe(struct job *job, const struct answer_form *form, json_t **ret,
                    struct error *err);

json_t *answer_list_statuses(void);
