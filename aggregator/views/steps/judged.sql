-- The current series of expected devices. Another architecture's kernel is never judged.
CREATE VIEW judged AS
SELECT rated.*
FROM rated
WHERE is_current
    AND device IN (SELECT device FROM sightings WHERE state <> 'retired')
    AND judged_row NOT IN (SELECT row_key FROM evidence WHERE borrowed);
