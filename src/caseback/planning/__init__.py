"""The installed studies, a user's plan laid over theirs, and its registration."""
