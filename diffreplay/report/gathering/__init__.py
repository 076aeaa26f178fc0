"""Gathering the files of all stages into the tables of a run."""
