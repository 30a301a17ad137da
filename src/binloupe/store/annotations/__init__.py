"""The user's work: never evicted, journalled, and on disk before any reply."""
