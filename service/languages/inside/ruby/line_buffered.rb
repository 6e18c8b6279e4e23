# Ruby buffers a pipe itself, so the C library's line buffering does not reach it.
$stdout.sync = true
