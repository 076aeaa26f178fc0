"""From the config to every job of a study: which stage reads which files, with which settings. No torch."""
