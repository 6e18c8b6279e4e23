/* The root file system and the variables that every sandbox starts with. */
#pragma once

#include "base/assets.h"
#include "sandbox/rootfs_spec.h"

/* Every sandbox has the service's own programs and scripts in this directory. */
#define RUNTIME_DIRECTORY "/run/cordon"
#define TEMPLATE_PROGRAM RUNTIME_DIRECTORY "/cordon-template"

/* Describes a cold template, which has no interpreter: its root, its variables and its command. */
void system_root_describe(struct rootfs_spec *rootfs);
/* Also shows, read-only, the host's paths that match an absolute shell pattern. It skips those that
 * are there already, and those that would cover a place of the sandbox's own. */
void system_root_show(struct rootfs_spec *rootfs, const char *pattern);
/* Adds embedded files below RUNTIME_DIRECTORY. */
void system_root_add_assets(struct rootfs_spec *rootfs, const struct asset *assets);
/* Appends NAME=VALUE for each variable. */
void system_root_add_variables(struct strings *env);
