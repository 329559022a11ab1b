"""Results as Markdown tables."""


def print_table(title, header, rows):
    def text(cell):
        return f"{cell:.3g}" if isinstance(cell, float) else str(cell)

    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(text, row)) + " |", flush=True)
