// The statuses of a job.

export const UNFINISHED = ["queued", "running"];
export const REFUSED = ["blocked", "stopped"];
export const WENT_WRONG = ["failed", "timeout", "memory_limit", "compile_error", "interrupted"];
export const STATUSES = [...UNFINISHED, "succeeded", ...WENT_WRONG, ...REFUSED, "cancelled"];
