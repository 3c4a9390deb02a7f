ALTER TABLE runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'job';
-- Until then the limits on number and size leave it alone, since its results may still be wanted.
ALTER TABLE runs ADD COLUMN protected_until TEXT NOT NULL DEFAULT '';
-- Whether its inputs, and each step of it, are synced. If not, it cannot go on after a power cut.
ALTER TABLE runs ADD COLUMN is_durable INTEGER NOT NULL DEFAULT 1;
ALTER TABLE runs ADD COLUMN outcome TEXT NOT NULL DEFAULT 'failed';
-- The results of a request that was stored without a folder.
ALTER TABLE runs ADD COLUMN reply BLOB;
ALTER TABLE runs ADD COLUMN report TEXT;
UPDATE runs SET record = json_set(record, '$.end_unknown', json('true'))
WHERE status = 'interrupted' AND json_valid(record) AND record ->> 'started_at' IS NOT NULL
  AND record ->> 'notes' LIKE '%as the agent ended%';
UPDATE runs SET
  kind = record ->> 'kind',
  outcome = CASE
    WHEN status IN ('queued', 'running', 'cancelled') THEN status
    WHEN status = 'exited' AND record ->> 'exit_code' = 0 THEN 'succeeded'
    ELSE 'failed'
  END,
  bytes = bytes + length(CAST(record AS BLOB)),
  protected_until = coalesce(strftime('%Y-%m-%dT%H:%M:%fZ', finished_at, iif(record ->> 'kind' = 'job', '+1 day', '+0 days')), '')
WHERE json_valid(record);

-- A key outlives its run, so that a late repetition is refused and not run again.
CREATE TABLE idempotency_keys (
  owner TEXT NOT NULL,
  key TEXT NOT NULL,
  -- The digest of the request that came with the key.
  request TEXT NOT NULL,
  run INTEGER NOT NULL UNIQUE,
  -- When the run was removed.
  orphaned_at TEXT,
  PRIMARY KEY (owner, key)
) STRICT, WITHOUT ROWID;
INSERT INTO idempotency_keys
  SELECT owner, idempotency_key, request, id, NULL FROM runs WHERE idempotency_key IS NOT NULL;
DROP INDEX runs_by_key;
ALTER TABLE runs DROP COLUMN idempotency_key;
ALTER TABLE runs DROP COLUMN request;
CREATE INDEX keys_by_age ON idempotency_keys (orphaned_at) WHERE orphaned_at IS NOT NULL;

-- Each holds all that a listing filters by, so that a listing reads only the records that it gives.
DROP INDEX runs_by_owner;
DROP INDEX runs_by_deployment;
CREATE INDEX runs_by_id ON runs (id, status, outcome, kind);
CREATE INDEX runs_by_owner ON runs (owner, id, status, outcome, kind, deployment);
CREATE INDEX runs_by_deployment ON runs (deployment, id, status, outcome, kind);
CREATE INDEX runs_by_end ON runs (finished_at);
CREATE INDEX runs_by_owner_and_end ON runs (owner, finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX runs_to_evict ON runs (owner, kind, protected_until) WHERE finished_at IS NOT NULL;

-- What its record and its tree take on disk.
ALTER TABLE revisions ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
UPDATE revisions SET bytes = length(CAST(record AS BLOB));
CREATE INDEX revisions_by_tree ON revisions (tree);
CREATE INDEX revision_blobs_by_digest ON revision_blobs (digest);
CREATE INDEX uploads_by_digest ON uploads (digest);

-- Run numbers up to `reserved` may have been given out, even if a power cut has lost their rows.
CREATE TABLE boot (id TEXT NOT NULL, reserved INTEGER NOT NULL) STRICT;
INSERT INTO boot VALUES ('', 0);

CREATE TABLE drained_nodes (name TEXT PRIMARY KEY) STRICT;

-- Running totals, so that no limit needs a sum over history. `what` is a kind of finished run,
-- `keys`, or `files` for uploads and revisions.
CREATE TABLE totals (
  owner TEXT NOT NULL,
  what TEXT NOT NULL,
  count INTEGER NOT NULL,
  bytes INTEGER NOT NULL,
  PRIMARY KEY (owner, what)
) STRICT, WITHOUT ROWID;

-- A row that is inserted here is added to the totals.
CREATE VIEW additions AS SELECT * FROM totals;
CREATE TRIGGER add_to_totals INSTEAD OF INSERT ON additions BEGIN
  INSERT INTO totals VALUES (new.owner, new.what, new.count, new.bytes)
  ON CONFLICT DO UPDATE SET count = count + excluded.count, bytes = bytes + excluded.bytes;
END;

INSERT INTO additions SELECT owner, kind, count(*), sum(bytes) FROM runs WHERE finished_at IS NOT NULL GROUP BY 1, 2;
CREATE TRIGGER run_added AFTER INSERT ON runs WHEN new.finished_at IS NOT NULL BEGIN
  INSERT INTO additions VALUES (new.owner, new.kind, 1, new.bytes);
END;
CREATE TRIGGER run_ended AFTER UPDATE OF finished_at, bytes ON runs WHEN new.finished_at IS NOT NULL BEGIN
  INSERT INTO additions VALUES (new.owner, new.kind, old.finished_at IS NULL, new.bytes - iif(old.finished_at IS NULL, 0, old.bytes));
END;
CREATE TRIGGER run_removed AFTER DELETE ON runs WHEN old.finished_at IS NOT NULL BEGIN
  INSERT INTO additions VALUES (old.owner, old.kind, -1, -old.bytes);
  UPDATE idempotency_keys SET orphaned_at = strftime('%Y-%m-%dT%H:%M:%fZ') WHERE run = old.id;
END;

INSERT INTO additions SELECT owner, 'keys', count(*), 0 FROM idempotency_keys GROUP BY 1;
CREATE TRIGGER key_added AFTER INSERT ON idempotency_keys BEGIN
  INSERT INTO additions VALUES (new.owner, 'keys', 1, 0);
END;
CREATE TRIGGER key_removed AFTER DELETE ON idempotency_keys BEGIN
  INSERT INTO additions VALUES (old.owner, 'keys', -1, 0);
END;

-- An upload takes whole blocks.
INSERT INTO additions SELECT owner, 'files', 0, sum((bytes / 4096 + 1) * 4096) FROM uploads GROUP BY 1;
CREATE TRIGGER upload_added AFTER INSERT ON uploads BEGIN
  INSERT INTO additions VALUES (new.owner, 'files', 0, (new.bytes / 4096 + 1) * 4096);
END;
CREATE TRIGGER upload_removed AFTER DELETE ON uploads BEGIN
  INSERT INTO additions VALUES (old.owner, 'files', 0, -(old.bytes / 4096 + 1) * 4096);
END;

INSERT INTO additions SELECT owner, 'files', 0, sum(bytes) FROM revisions JOIN deployments ON name = deployment GROUP BY 1;
CREATE TRIGGER revision_added AFTER INSERT ON revisions BEGIN
  INSERT INTO additions SELECT owner, 'files', 0, new.bytes FROM deployments WHERE name = new.deployment;
END;
CREATE TRIGGER revision_removed AFTER DELETE ON revisions BEGIN
  INSERT INTO additions SELECT owner, 'files', 0, -old.bytes FROM deployments WHERE name = old.deployment;
END;
