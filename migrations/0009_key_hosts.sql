-- The host patterns that narrow what a key may ask to reach, with a space between each two.
-- NULL leaves it all that the service's --allow-host allows.
ALTER TABLE keys ADD COLUMN allow_hosts TEXT;
