"""Recognising the classes by frozen features. No strategy has a part in it, or a use of it."""
