#include "sandbox/dns.h"

#include <string.h>

enum { HEADER_SIZE = 12, ANSWER_COUNT_OFFSET = 7, TYPE_AND_CLASS_SIZE = 4, LABEL_MAX = 63 };
enum { FLAG_ANSWER = 0x80, FLAG_RECURSION_WANTED = 0x01 };     /* These are in byte 2. */
enum { FLAG_RECURSION_OFFERED = 0x80, CODE_NO_SUCH_NAME = 3 }; /* These are in byte 3. */

size_t dns_refuse(unsigned char *packet, size_t size, struct dns_question *ret)
{
    if (size <= HEADER_SIZE || packet[2] & FLAG_ANSWER)
        return 0;
    struct dns_question question = {0};
    size_t at = HEADER_SIZE, used = 0;
    for (size_t label; (label = packet[at++]); at += label) {
        if (label > LABEL_MAX || at + label >= size || used + label + 1 >= sizeof question.name)
            return 0;
        if (used)
            question.name[used++] = '.';
        memcpy(question.name + used, packet + at, label);
        used += label;
    }
    if (at + TYPE_AND_CLASS_SIZE > size)
        return 0;
    question.type = (unsigned)packet[at] << 8 | packet[at + 1];
    *ret = question;

    static const unsigned char one_question_alone[] = {0, 1, 0, 0, 0, 0, 0, 0};
    packet[2] = FLAG_ANSWER | (packet[2] & FLAG_RECURSION_WANTED);
    packet[3] = FLAG_RECURSION_OFFERED | CODE_NO_SUCH_NAME;
    memcpy(packet + 4, one_question_alone, sizeof one_question_alone);
    return at + TYPE_AND_CLASS_SIZE;
}

size_t dns_accept(unsigned char *packet, size_t size, const struct in_addr *address)
{
    /* It points to the question's name, is of type A and class IN, and lasts for an hour. */
    static const unsigned char record[] = {0xc0, HEADER_SIZE, 0, 1, 0, 1, 0, 0, 14, 16, 0, 4};
    packet[3] = FLAG_RECURSION_OFFERED;
    if (!address)
        return size;
    packet[ANSWER_COUNT_OFFSET] = 1;
    memcpy(packet + size, record, sizeof record);
    memcpy(packet + size + sizeof record, address, sizeof *address);
    return size + sizeof record + sizeof *address;
}
