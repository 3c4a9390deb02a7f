CREATE TABLE tokens (
  name TEXT PRIMARY KEY,
  -- The SHA-256 of the secret, which is random and so needs no salt.
  hash TEXT NOT NULL UNIQUE,
  record TEXT NOT NULL
) STRICT;

-- Knowing a digest is not enough to use a file: each owner has to have uploaded it.
CREATE TABLE uploads (
  owner TEXT NOT NULL,
  digest TEXT NOT NULL,
  bytes INTEGER NOT NULL,
  used_at TEXT NOT NULL,
  PRIMARY KEY (owner, digest)
) STRICT, WITHOUT ROWID;

CREATE TABLE deployments (
  name TEXT PRIMARY KEY,
  owner TEXT NOT NULL,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE revisions (
  deployment TEXT NOT NULL REFERENCES deployments ON DELETE CASCADE,
  number INTEGER NOT NULL,
  tree TEXT NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (deployment, number)
) STRICT;

CREATE TABLE revision_blobs (
  deployment TEXT NOT NULL,
  number INTEGER NOT NULL,
  digest TEXT NOT NULL,
  PRIMARY KEY (deployment, number, digest),
  FOREIGN KEY (deployment, number) REFERENCES revisions ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  owner TEXT NOT NULL,
  deployment TEXT NOT NULL,
  revision INTEGER NOT NULL,
  status TEXT NOT NULL,
  finished_at TEXT,
  -- What it keeps on disk.
  bytes INTEGER NOT NULL DEFAULT 0,
  idempotency_key TEXT,
  -- The digest of the request that came with the key.
  request TEXT,
  record TEXT NOT NULL
) STRICT;

CREATE INDEX runs_by_owner ON runs (owner, id);
CREATE INDEX runs_by_deployment ON runs (deployment, id);
CREATE UNIQUE INDEX runs_by_key ON runs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;
