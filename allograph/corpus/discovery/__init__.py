"""Find what a corpus's folder holds, choose the layouts that read it, and account for every file."""
