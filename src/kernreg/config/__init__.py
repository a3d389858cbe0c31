"""The workspace, and the files in it that people edit."""
