"""One self-contained HTML page about a model and a labelled file, and the pictures that go into it."""
