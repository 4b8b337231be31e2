"""The results of a run as typed records, and what follows from them: the verdict, a merge and a diff."""
