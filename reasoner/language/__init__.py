"""The rule language: tokenizer, parser, rule representation and evaluation steps."""
