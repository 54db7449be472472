"""The larger tables of the settings file, and the types of their values. config.settings puts them together."""
