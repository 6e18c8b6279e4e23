-- The open ports of sessions. The label in a port's URL is a credential, so it is not stored. It is
-- made again from the salt, the key that opened the port, and the session's encrypted secret.
CREATE TABLE ports (
    session    TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    port       INTEGER NOT NULL,
    digest     TEXT NOT NULL UNIQUE, -- The SHA-256 of the label.
    salt       TEXT NOT NULL,
    key_serial INTEGER NOT NULL,
    keeps_host INTEGER NOT NULL,
    PRIMARY KEY (session, port)
) STRICT;

CREATE TRIGGER session_ports_closed AFTER UPDATE OF ended_at ON sessions BEGIN
    DELETE FROM ports WHERE session = NEW.id;
END;
