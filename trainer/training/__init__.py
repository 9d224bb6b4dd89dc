"""The step, the strategies and the loop that every task shares."""
