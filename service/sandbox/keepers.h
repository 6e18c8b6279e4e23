/* This is the server's side of keepers, from which sandboxes come: see inside/keeper.c. A keeper is
 * known by its socket, and ends when that is closed. */
#pragma once

struct template;

/* Makes the socket pair of a new keeper. `ret_ours` is -1 if there is no descriptor to spare, and
 * the keeper then serves one sandbox only. Returns 0 or a negative errno. */
int keeper_open(int *ret_ours, int *ret_theirs);
/* It accepts -1. */
void keeper_close(int *keeper);

/* Returns a keeper of this template that is between sandboxes, or -1. */
int keeper_take(const struct template *template);
/* Takes over a keeper whose sandbox is gone, with every descriptor of it. It accepts -1. */
void keeper_return(const struct template *template, int keeper);
/* Ends the keepers that are between sandboxes: those of one template, or with NULL all. */
void keepers_end_idle(const struct template *template);
