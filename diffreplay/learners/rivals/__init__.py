"""The learners that Ye and Bors compare their cluster memory with. docs/streams.md says what we had to choose."""
