"""A check for each piece. It returns a remark on a right answer, and raises Wrong with a hint."""
