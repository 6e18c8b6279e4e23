/* Turns a session into what the store keeps of it, and back. */
#pragma once

#include "sessions/session.h"
#include "store/sessions.h"

/* Fills in the members that describe the session. The caller releases the returned definition. Once
 * others can see the session, `row_lock` must stay locked from here until that is stored, or a
 * change of its settings could be lost. */
json_t *session_describe_checkpoint(struct session *session, struct checkpoint *checkpoint);
/* Makes the object for a session that is only in the store. */
struct session *session_of_record(const struct session_record *record);

/* Gives a paused session what `stored`, a new object for the same record, knows of it. */
void session_adopt_record(struct session *session, struct session *stored);

/* Takes on those of the donor's settings that can change, as when its key may now have less. */
void session_adopt_settings_locked(struct session *session, const struct session *donor);
