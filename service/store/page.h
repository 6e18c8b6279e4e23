#pragma once

/* A page is a part of a list, which has the newest item first. The answer is {"items": […], "next":
 * CURSOR or null}. */
struct page {
    int limit;          /* It is from 1 to PAGE_MAX. */
    const char *cursor; /* It is NULL for the first page. One that we did not make is refused. */
};

enum { PAGE_DEFAULT = 50, PAGE_MAX = 1000 };

/* An item can be megabytes, so a page ends early once it has gathered this much. */
enum { PAGE_FULL_BYTES = 4 << 20 };
