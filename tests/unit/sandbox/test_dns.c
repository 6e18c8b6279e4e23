#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/cleanup.h"
#include "sandbox/dns.h"
#include "unit.h"

/* Asks for recursion, and has an EDNS record after its question. */
#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\1"
#define QUESTION "\3www\7invalid\0\0\x1c\0\1"
static const char query[] = HEADER QUESTION "\0\0\x29\x10\0\0\0\0\0\0\0";
enum { ANSWER_SIZE = sizeof HEADER QUESTION - 1 };

static size_t refuse_copy(const char *packet, size_t size, struct dns_question *question)
{
    auto_free char *copy = xmemdup(packet, size);
    return dns_refuse((unsigned char *)copy, size, question);
}

static size_t refuse_labels(int count, char length, struct dns_question *question)
{
    auto_buffer struct buffer packet = {0};
    buffer_add(&packet, HEADER, sizeof HEADER - 1);
    for (int i = 0; i < count; i++)
        buffer_format(&packet, "%c%0*d", length, length, 0);
    buffer_add(&packet, "\0\0\1\0\1", 5);
    return refuse_copy(packet.data, packet.size, question);
}

TEST(a_query_becomes_no_such_name)
{
    unsigned char packet[sizeof query];
    memcpy(packet, query, sizeof query);
    struct dns_question question;
    assert_int_equal(dns_refuse(packet, sizeof query - 1, &question), ANSWER_SIZE);
    assert_memory_equal(packet, "\x12\x34\x81\x83\0\1\0\0\0\0\0\0" QUESTION, ANSWER_SIZE);
    assert_string_equal(question.name, "www.invalid");
    assert_int_equal(question.type, DNS_TYPE_AAAA);
    assert_int_equal(dns_refuse(packet, ANSWER_SIZE, &question), 0); /* no answer to an answer */
}

TEST(a_question_that_is_cut_is_no_query)
{
    struct dns_question question;
    for (size_t size = 0; size < ANSWER_SIZE; size++)
        assert_int_equal(refuse_copy(query, size, &question), 0);
}

TEST(a_pointer_is_not_followed)
{
    static const char looping[] = HEADER "\xc0\x0c\0\1\0\1";
    struct dns_question question;
    assert_int_equal(refuse_copy(looping, sizeof looping - 1, &question), 0);
}

TEST(names_and_labels_are_bounded)
{
    struct dns_question question;
    assert_int_not_equal(refuse_labels(127, 1, &question), 0);
    assert_int_equal(strlen(question.name), 253);
    assert_int_equal(refuse_labels(129, 1, &question), 0);
    assert_int_not_equal(refuse_labels(1, 63, &question), 0);
    assert_int_equal(refuse_labels(1, 64, &question), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_query_becomes_no_such_name),
        cmocka_unit_test(a_question_that_is_cut_is_no_query),
        cmocka_unit_test(a_pointer_is_not_followed),
        cmocka_unit_test(names_and_labels_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
