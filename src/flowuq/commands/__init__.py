"""The sub-commands of `flowuq`. Each imports what it needs only when it runs."""
