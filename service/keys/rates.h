/* The token buckets behind keys_count_request(). */
#pragma once

void rates_forget(void);
