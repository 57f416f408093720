"""Making a run, here or on a cluster; trying one dry; and verifying one."""
