"""What the methods do when their site is a sparse dictionary, and the audit of one."""
