-- What comes back from PostgreSQL in a backup, or goes there in an import.

ALTER TABLE sessions ADD COLUMN node TEXT; -- The --node on which it runs, or last ran.

-- The number in a job's id, if an import found that one taken and gave the job another.
ALTER TABLE jobs ADD COLUMN id_number INTEGER;
CREATE INDEX renumbered_jobs ON jobs (id_number, number) WHERE id_number IS NOT NULL;
