/* This is the template of the cold path and of every language but Python. It is a program of its
 * own because a fork costs more the more libraries are mapped, and the server maps dozens. */
#include "sandbox/inside/inside.h"

int main(void)
{
    (void)start_await(template_serve(bytes_of("")));
    return 127; /* There is no interpreter here that could carry on. */
}
