/* Java ties a file's name to its public class, and is started by the name of a class. */
#pragma once

#include "languages/program.h"

/* Returns the name that javac wants for the file of the program's code. The caller frees it. */
char *java_file_name(const struct program *program);
/* Returns the binary name of the class to start, such as "school.Outer$Inner". It is one in the
 * code if any there has a `main`, and else one in an input file. The caller frees it. */
char *java_main_class(const struct program *program);
