"""What a program calls: start or reopen a run, translate, evaluate, export."""
