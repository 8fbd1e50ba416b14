-- Format 3. Columns named `record` hold JSON. migrations.py runs this script on older formats too.
CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tasks (name TEXT PRIMARY KEY, record TEXT NOT NULL, summary BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS mined (task TEXT PRIMARY KEY REFERENCES tasks ON DELETE CASCADE, polarities TEXT NOT NULL, counts BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS examples (
    task TEXT REFERENCES tasks ON DELETE CASCADE,
    digest BLOB,
    label TEXT,
    text TEXT,  -- NULL once compacted
    PRIMARY KEY (task, digest)
);
CREATE TABLE IF NOT EXISTS decisions (task TEXT PRIMARY KEY REFERENCES tasks ON DELETE CASCADE, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rules (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS models (id TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS weights (model TEXT REFERENCES models ON DELETE CASCADE, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (model, part));
CREATE TABLE IF NOT EXISTS serving (
    task TEXT REFERENCES tasks ON DELETE CASCADE,
    role TEXT,
    record TEXT NOT NULL,
    PRIMARY KEY (task, role)
);
CREATE TABLE IF NOT EXISTS pseudo_labels (
    teacher TEXT REFERENCES models ON DELETE CASCADE,
    task TEXT REFERENCES tasks ON DELETE CASCADE,  -- whose text it is
    digest BLOB,
    scores BLOB NOT NULL,  -- little-endian float32, one for each of the teacher's labels
    PRIMARY KEY (teacher, task, digest)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pseudo_labels_by_task ON pseudo_labels (task, digest);
-- A batch is the unlabelled texts of one `teach` command. It belongs to the tasks that the command named.
CREATE TABLE IF NOT EXISTS extra_batches (task TEXT REFERENCES tasks ON DELETE CASCADE, batch TEXT, PRIMARY KEY (task, batch)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS extra_texts (batch TEXT, digest BLOB, text TEXT NOT NULL, PRIMARY KEY (batch, digest));
CREATE TABLE IF NOT EXISTS extra_scores (
    teacher TEXT REFERENCES models ON DELETE CASCADE,
    batch TEXT,
    digest BLOB,
    scores BLOB NOT NULL,
    PRIMARY KEY (teacher, batch, digest),
    FOREIGN KEY (batch, digest) REFERENCES extra_texts ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS extra_scores_by_text ON extra_scores (batch, digest);
-- The graph, as compressed N-Triples.
CREATE TABLE IF NOT EXISTS documents (kind TEXT, key TEXT, triples BLOB NOT NULL, PRIMARY KEY (kind, key));
-- A term is in the graph while some document mentions it, or it has a row in `readings`.
CREATE TABLE IF NOT EXISTS mentions (term TEXT PRIMARY KEY, documents INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS votes (
    term TEXT,
    concept TEXT,
    votes_for INTEGER NOT NULL,
    votes_against INTEGER NOT NULL,
    strength_for INTEGER NOT NULL,  -- sums, in ten-thousandths
    strength_against INTEGER NOT NULL,
    PRIMARY KEY (term, concept)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS words (task TEXT PRIMARY KEY REFERENCES tasks ON DELETE CASCADE, record TEXT NOT NULL);
-- How many tasks assign a term this lemma or, where that is empty, use it as a named entity.
CREATE TABLE IF NOT EXISTS readings (term TEXT, lemma TEXT, tasks INTEGER NOT NULL, PRIMARY KEY (term, lemma)) WITHOUT ROWID;
-- Every commit's random id, in the column `stamp`. An export records one, which identifies it as this knowledge base's own.
CREATE TABLE IF NOT EXISTS commits (stamp TEXT PRIMARY KEY, number INTEGER NOT NULL) WITHOUT ROWID;
-- See checksums.py. Keep this table last, as restoring an archive overwrites some of the rows that the triggers write.
CREATE TABLE IF NOT EXISTS checksums (
    table_name TEXT,
    key TEXT,
    row_count INTEGER NOT NULL,
    crc_sum INTEGER NOT NULL,
    PRIMARY KEY (table_name, key)
) WITHOUT ROWID;
