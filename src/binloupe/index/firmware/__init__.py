"""What must be worked out about a raw image before its code can be traced."""
