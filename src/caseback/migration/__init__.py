"""All that is known of formats 1 and 2. Stored JSON is brought up to date here, as it is read."""
