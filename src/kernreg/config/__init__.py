"""The workspace, and reading the files in it that people edit."""
