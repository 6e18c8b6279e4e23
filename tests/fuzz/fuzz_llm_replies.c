/* What a model's endpoint answers, and the splitting of code into prompts. */
#include "analysis/llm/chat.h"
#include "analysis/llm/prompt.h"
#include "fuzz.h"

#define KEY "sk-1"

FUZZ(input)
{
    static const struct question question = {"model", "print(1)", 100, .secret = KEY};
    static const long statuses[] = {200, 400, 429};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        struct chat_reply reply;
        chat_read_reply(&question, statuses[i], input, &reply);
    }
    struct answer answer;
    struct failure failure;
    if (answer_parse(input, question.message, KEY, &answer, &failure))
        must(!strstr(answer.reason, KEY));

    struct source source = {NULL, "python", input};
    auto_strings struct strings messages = {0};
    (void)prompt_split(&(struct subject){bytes_of(""), &source, 1}, PROMPT_MIN_ROOM, &messages);
}
