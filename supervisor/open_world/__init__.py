"""Operations on texts that have no task or label yet: triage, suggest and discover."""
