from scenebench_assets.report.content import Column, Section, TableBlock


def section(tables):
    words = tables["toy_words"]
    block = TableBlock("toy_words", "Words", "Each word.", words, [Column("word", "Word")], "toy_words")
    return Section("toy", "Toy", [f"The notes have {len(words)} words."], [block], {"n words": str(len(words))})
