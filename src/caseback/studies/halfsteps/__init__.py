"""Whether half a step lands between two values, or snaps to one."""
