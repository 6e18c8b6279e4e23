#pragma once

/* Which part of a list, newest first. The answer is {"items": […], "next": CURSOR or null}. */
struct page {
    int limit;          /* 1 to PAGE_MOST */
    const char *cursor; /* NULL for the first page; one that we did not make is a 400 on "cursor" */
};

enum { PAGE_STANDARD = 50, PAGE_MOST = 1000 };

/* An item can be megabytes, so a page ends early once it has gathered this much. */
enum { PAGE_FULL_BYTES = 4 << 20 };
