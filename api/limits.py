"""The limits on input. docs/limits.md lists them in a table, and a test checks that it has every value."""

# Texts and tasks. Lengths are in characters.
MAX_TEXT_LENGTH = 10_000_000
MAX_LABEL_LENGTH = 1_000
MAX_LABELS = 10_000
MAX_TASK_NAME_LENGTH = 200
MAX_TAG_LENGTH = 1_000

# Files of examples
MAX_LINE_LENGTH = 6 * MAX_TEXT_LENGTH + 1_000_000  # a JSON escape sequence has six characters
MAX_COLUMNS = 100_000
MAX_JSON_ARRAY_BYTES = 500_000_000
MAX_JSON_DEPTH = 900  # Python's parser always supports this depth
MAX_COMPRESSION_RATIO = 100
MAX_CELLS = 100_000_000  # or MAX_COMPRESSION_RATIO for each byte of the file, if that is more
MAX_PARQUET_PAGE_BYTES = 256 * 2**20  # uncompressed; or MAX_COMPRESSION_RATIO times its compressed size, if more
MAX_PARQUET_BYTES = 4 * 2**30  # of all values; or MAX_PARQUET_EXPANSION times the file's size, if that is more
MAX_PARQUET_EXPANSION = 10_000
MAX_WORKBOOK_BYTES = 2 * 2**30  # uncompressed
WORKBOOK_BASE_MEMORY_BYTES = 2 * 2**30  # the reader may use this plus WORKBOOK_MEMORY_FACTOR * uncompressed size
WORKBOOK_MEMORY_FACTOR = 8

# Queries and rules
MAX_QUERY_LENGTH = 1_000_000
MAX_QUERY_DEPTH = 5_000
MAX_RULE_DEPTH = 200  # the rule parser always supports this depth
QUERY_TIMEOUT_SECONDS = 30
MAX_QUERY_MEGABYTES = 4_096

# RDF
MAX_IMPORT_BYTES = 512 * 2**20
MAX_IMPORT_DEPTH = 100  # of XML and JSON
MAX_NODE_BYTES = 16 * 2**20  # the size of Oxigraph's buffer
MAX_ENTITY_EXPANSION = 20
MAX_TRIPLES_LENGTH = 256_000_000  # with prefixes expanded; or MAX_PREFIX_EXPANSION times the file's length, if more
MAX_PREFIX_EXPANSION = 200
MAX_BLANK_NODE_STEPS = 2_000_000

# One OWL class expression
MAX_OWL_DEPTH = 30
MAX_OWL_PARTS = 20_000
MAX_OWL_PATTERNS = 100
MAX_OWL_COMBINATIONS = 1_000

# One HTTP request
MAX_BODY_BYTES = 32 * 2**20
MAX_BATCH_TEXTS = 10_000  # to predict, correct or triage
MAX_POOL_TEXTS = 100_000  # to suggest from
MAX_EXPLAIN_LENGTH = 100_000
MAX_NAME_LENGTH = 1_000
MAX_RESULT_ROWS = 1_000_000

# The queue of one HTTP worker pool
MAX_QUEUED_REQUESTS = 256
MAX_QUEUED_BYTES = 256 * 2**20  # the sum of the request bodies
