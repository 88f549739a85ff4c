"""Operations as records, with their dtype rules. A file holds one family."""
