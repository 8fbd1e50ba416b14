"""Operations on the knowledge base: learn, forget, facts, rules, import, export and check."""
