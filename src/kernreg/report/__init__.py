"""Results in words and tables, for the terminal, Markdown, JSON and the site."""
