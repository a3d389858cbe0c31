"""The steps of a whole inference engine, for each library that is one."""
