"""Scoring. No strategy can reach this package."""
