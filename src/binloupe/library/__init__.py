"""What is known of the functions and types that programs take from their system."""
