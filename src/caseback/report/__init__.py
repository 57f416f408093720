"""Reading a run: its findings, its page, comparisons and exports."""
