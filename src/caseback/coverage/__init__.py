"""The code and data that a user's functions use, which is what a registration of them covers."""
