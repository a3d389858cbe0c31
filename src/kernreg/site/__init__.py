"""kernreg's own pages. They render the answers of `report`, and judge nothing themselves."""
