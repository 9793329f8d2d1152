"""Documents in: corpora, the tokenizer, batches, files and data sets."""
