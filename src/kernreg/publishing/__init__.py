"""A workspace's whole site, which joins kernreg's pages and asv's."""
