-- The environments that each replica builds for itself. A PUT leaves a row 'building'. One replica
-- claims it, resolves its packages and stores the result as the next version. That becomes the
-- current one once every replica has tried to build a copy. A version is named by its `directory`.
CREATE SEQUENCE environment_builds;

ALTER TABLE environments
    ADD COLUMN build          bigint NOT NULL DEFAULT nextval('environment_builds'), -- New at a PUT.
    ADD COLUMN builder        bigint, -- The lease of the replica that has claimed that build.
    ADD COLUMN next_directory text COLLATE "C",
    ADD COLUMN next_python    text,
    ADD COLUMN next_installed text,
    ADD COLUMN next_modules   text;

-- How a replica's latest attempt to build a version ended.
CREATE TABLE environment_copies (
    directory text COLLATE "C" NOT NULL,
    lease     bigint NOT NULL,
    error     text, -- Both are NULL if it succeeded.
    log       text,
    PRIMARY KEY (directory, lease)
);
