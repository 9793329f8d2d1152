"""Raw text to tokens, beside topica. Ours builds the whole corpus; topica's gives lists."""

from statistics import median

import topica

import torchtopic as tt
from torchtopic.data.languages import stop_list

from .timing import in_new_process, print_header, print_row, timed


def run(cases: list[tuple[str, int]], repeats: int) -> None:
    def ours(texts: list[str], stopwords: set[str] | None) -> int:
        return len(tt.Corpus.from_texts(texts, stopwords=stopwords).tokens.words)

    def peer(texts: list[str], stopwords: set[str] | None) -> int:
        return sum(map(len, [topica.tokenize(text, stopwords=stopwords) for text in texts]))

    ours(["load the kernel"], None)
    # Whole speeches: topica pays half a millisecond a call, which would swamp short texts.
    texts = tt.datasets.load_sotu(paragraphs=False)["text"].tolist()
    print_header("Stop list", "torchtopic", "topica", "Faster")
    for stopwords in (None, set(stop_list("english"))):
        runs = [[timed(tool, texts, stopwords) for tool in (ours, peer)] for _ in range(repeats)]
        seconds = [median(run[tool][0] for run in runs) for tool in (0, 1)]
        print_row(
            "English" if stopwords else "none",
            *(f"{seconds[tool]:.3f} s, {runs[0][tool][1]:,} tokens" for tool in (0, 1)),
            f"{seconds[1] / seconds[0]:.1f}x",
        )
    first = in_new_process("table = tt.datasets.load_sotu()", "tt.Corpus.from_dataframe(table)")
    print(f"\nThe paragraphs as the first call in a new process: {first:.2f} s.")
