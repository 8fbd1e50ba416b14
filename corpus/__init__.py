"""Input readers, tokenization, term counts, and the data types that the other packages exchange."""
