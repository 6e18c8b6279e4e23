/* What a program finds around it: the root, and the variables that it starts with. */
#pragma once

#include "sandbox/blueprint.h"

/* The service's own files in every sandbox: those of runtimes/inside/, and the built programs. */
#define RUNTIME_DIRECTORY "/run/cordon"
#define TEMPLATE_PROGRAM RUNTIME_DIRECTORY "/cordon-template"

/* The root and variables of a template, with the command of one that has no interpreter. */
void system_root_describe(struct blueprint *blueprint);
/* Appends NAME=VALUE for each variable. */
void system_root_add_variables(struct strings *env);
